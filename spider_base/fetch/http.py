"""The Fetcher for HTTP. A prepared request goes straight to the adapter of requests.

A Session would quote the URL anew, read the environment each time, and carry secrets along.
"""

import re
import ssl
import threading
import time
from collections.abc import Iterator
from typing import Any

import requests
import urllib3

from spider_base.config.settings import Config
from spider_base.errors import ConfigError, PageError
from spider_base.fetch import open_files
from spider_base.fetch.adapter import Adapter
from spider_base.fetch.choices import Choices
from spider_base.fetch.codings import decoded, decoded_archive
from spider_base.fetch.cookies import Cookies
from spider_base.messages import CHUNK, Request, Response
from spider_base.reasons import Reason
from spider_base.text import describe
from spider_base.urls import host_of, resolve_header
from spider_base.values import Task

_BURST = 0.1  # Seconds of max_rate that may be saved up.
# OpenSSL's X509_V_ERR_ numbers, and the names of its errors, where browsers allow more.
_NO_ISSUER, _WEAK_CERTIFICATE = (20, 21), (66, 67)
_OLD_TLS = re.compile(
    "HANDSHAKE_FAILURE|INSUFFICIENT_SEC|KEY_TOO_SMALL|LEGACY_RENEG|SIGNATURE_TYPE"
)
_CURES = "name its authority's file in SSL_CERT_FILE, or the host in insecure_hosts"


class HttpFetcher:
    def __init__(self, config: Config) -> None:
        self._adapter, self._seeds = Adapter(config), config.seeds
        self._timeout: Any = urllib3.Timeout(config.crawl_timeout)
        self.abort, self.aborted = self._adapter.abort, self._adapter.aborted
        self._rate, self._paid_until, self._lock = config.max_rate, 0.0, threading.Lock()
        self._piece = min(CHUNK, max(1024, config.max_rate // 10)) if config.max_rate else CHUNK
        self.cookies: Cookies | None = Cookies(Choices() if config.skip_views else None)
        if config.cookies_file:
            try:
                self.cookies.load(config.cookies_file)
            except ConfigError as error:
                raise config.error("cookies_file", error) from None
            for home in config.seeds.homes.values():  # Its cookies go by its public name.
                for each in self.cookies.fitting(Task(home.server)) if home.server else ():
                    self.cookies.add(each._replace(domain=host_of(home.base), path="/"))

    def send(self, request: Request) -> Response:
        url, headers = request.url, request.headers
        jar = None if self._seeds.leaves_server(url) else self.cookies
        if jar and (cookie := jar.header(request.task)):
            cookie = cookie.encode("latin-1").decode(errors="surrogateescape")
            headers["Cookie"] = f"{headers['Cookie']}; {cookie}" if "Cookie" in headers else cookie
        if request.data is not None:
            headers["Content-Length"] = str(len(request.data))
        prepared: Any = requests.PreparedRequest()
        home = self._seeds.home_of(url)
        prepared.method, prepared.url = request.method, home.on_server(url) if home else url
        prepared.headers, prepared.body = headers, request.data
        try:
            raw: Any = self._adapter.send(prepared, stream=True, timeout=self._timeout).raw
        except requests.ConnectionError as error:  # Its argument is the socket's own error.
            open_files.raise_if_short(error.args[0])
            raise PageError(_reason(error.args[0])) from None
        if jar and "set-cookie" in raw.headers:
            jar.keep(request.task, raw.headers)
        if home and (location := raw.headers.get("location")):
            address, *fragment = location.partition("#")
            address = home.in_public(resolve_header(address, url) or address)
            raw.headers["Location"] = address + "".join(fragment)
        if _may_name_its_own_packing(url, raw):
            chunks = decoded_archive(self._body(raw))
        else:
            chunks = decoded(self._body(raw), raw.headers.get("content-encoding", ""))
        sent = getattr(raw, "sent", None) or time.monotonic()
        return Response(url, raw.status, raw.headers, chunks, raw.length_remaining, raw.close, sent)

    def _body(self, raw: Any) -> Iterator[bytes]:
        try:
            for piece in raw.stream(self._piece, decode_content=False):
                yield piece
                if self._rate:
                    self._pay(len(piece) / self._rate)
        except OSError as error:
            timed_out = isinstance(error, TimeoutError)
            raise PageError(Reason.TIMED_OUT if timed_out else Reason.CUT_OFF) from None
        if self.aborted.is_set():  # The end that it read may be of our own making.
            raise PageError(Reason.CUT_OFF)

    def _pay(self, seconds: float) -> None:
        """Wait until these bytes, and all that any thread read before, fit into max_rate."""
        with self._lock:
            now = time.monotonic()
            until = self._paid_until = max(self._paid_until, now - _BURST) + seconds
        self.aborted.wait(until - now)


def _may_name_its_own_packing(url: str, raw: Any) -> bool:
    """It needs a length, since without one only unpacking shows whether it is whole."""
    if not (url.partition("?")[0].endswith((".tar.gz", ".tgz")) and raw.length_remaining):
        return False
    is_page = "html" in raw.headers.get("content-type", "")
    return raw.headers.get("content-encoding") in ("gzip", "x-gzip") and not is_page


def _reason(error: BaseException) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _NO_ISSUER:
            return Reason.NO_ISSUER + _CURES
        if error.verify_code in _WEAK_CERTIFICATE:
            return Reason.OLD_TLS + error.verify_message
        return Reason.BAD_CERTIFICATE + error.verify_message.rstrip(".") + "; " + _CURES
    if isinstance(error, TimeoutError | BlockingIOError):
        return Reason.TIMED_OUT
    if isinstance(error, ConnectionError | ssl.SSLEOFError):
        return Reason.HUNG_UP
    if isinstance(error, ssl.SSLError):
        cause = Reason.OLD_TLS if _OLD_TLS.search(str(error.reason)) else Reason.TLS_FAILED
        hint = "; the port may speak http, not https" * (error.reason == "WRONG_VERSION_NUMBER")
        return cause + str(error.reason).replace("_", " ") + hint
    return Reason.REQUEST_FAILED + describe(error)
