"""One request, one response. Redirects are never followed here, and secrets are set per origin.

Whatever fails comes out as a PageError in plain words. A body ends normally only if it is whole.
"""

import base64
import http.client
import ssl
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from typing import Any, Literal

import urllib3
from requests import PreparedRequest
from requests.structures import CaseInsensitiveDict

from spider_base.errors import PageError
from spider_base.fetch.adapter import Adapter
from spider_base.fetch.cookies import Cookies
from spider_base.fetch.guard import Guard
from spider_base.fetch.wire import CHUNK, TARGET, StaleConnectionError
from spider_base.text import describe
from spider_base.urls import host_of, netloc_of, origin_of, resolve, target_of, twins_of
from spider_base.values import Task

ACCEPT_ENCODING = "gzip, deflate, br, zstd"


@dataclass(slots=True)
class Request:
    """What is about to be sent. `on_request` hooks may change all but the task."""

    task: Task
    headers: CaseInsensitiveDict[str]
    method: str = "GET"
    data: bytes | None = None
    # Which bodies to download: any, only those that hold links, or none.
    read: Literal["all", "markup", "none"] = "all"
    send: "Callable[[Request], Response] | None" = None  # In place of `Client.send`.
    base: str | None = None  # The URL that the answer really comes from, if `send` went elsewhere.

    @property
    def url(self) -> str:
        return self.task.url


class Response:
    """A response whose body is still to be read. Close it when done."""

    def __init__(self, raw: Any, adapter: Adapter) -> None:
        self.status: int = raw.status
        self.headers: urllib3.HTTPHeaderDict = raw.headers
        self.length: int | None = raw.length_remaining
        self.sent: float = vars(raw).get("sent", 0)
        self._raw, self._adapter = raw, adapter

    def chunks(self, size: int = CHUNK) -> Iterator[bytes]:
        """The body, with its content coding removed."""
        raw = self._raw
        try:
            while chunk := raw.read(size, decode_content=True):
                yield chunk
                if raw.length_remaining == 0 and raw._decoder is None:
                    break
                if hasattr(raw, "gave_content"):
                    raw.gave_content()
        except Exception as error:
            raise _explain(error, answered=True) from None
        if self._adapter.aborted or (raw.tell() and not _is_whole(raw._decoder)):
            raise PageError("the answer was cut off", retryable=True)

    def start(self, limit: int) -> bytes:
        """The body up to about `limit` bytes."""
        body = b""
        for chunk in self.chunks(min(limit, CHUNK)):
            body += chunk
            if len(body) >= limit:
                break
        return body

    def retry_after(self) -> float:
        value = self.headers.get("retry-after", "").strip()
        with suppress(ValueError):
            return max(0, float(value))
        with suppress(ValueError, OverflowError):
            if until := parsedate_tz(value):
                now = parsedate_tz(self.headers.get("date", ""))  # The server's clock may be off.
                return max(0, mktime_tz(until) - (mktime_tz(now) if now else time.time()))
        return 0

    def close(self) -> None:
        raw = self._raw
        if raw.connection and raw.length_remaining == 0:
            raw.drain_conn()  # Hands the connection back.
        raw.close()


def _is_whole(decoder: Any) -> bool:
    """urllib3 takes a cut gzip, deflate or br stream for a whole one."""
    if decoder is None:
        return True
    if hasattr(decoder, "_decoders"):
        return all(map(_is_whole, decoder._decoders))
    stream = decoder._obj
    if hasattr(stream, "is_finished"):
        return bool(stream.is_finished())
    if not stream.eof and vars(decoder).get("_state"):  # After a whole gzip member:
        try:
            stream.decompress(b"\0")
        except zlib.error as error:  # stray bytes are harmless, and a cut member is not.
            return "header check" in str(error)
    return bool(stream.eof)


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    for inner in (getattr(error, "reason", None), *error.args, error.__cause__):
        if isinstance(inner, BaseException):
            yield from _causes(inner)


def _explain(error: Exception, *, answered: bool) -> PageError:
    causes = list(_causes(error))

    def among(*kinds: type[BaseException]) -> Any:
        return next((cause for cause in causes if isinstance(cause, kinds)), None)

    no_response = not answered
    if known := among(PageError):
        return known  # type: ignore[no-any-return]
    if refused := among(ssl.SSLCertVerificationError):
        return PageError(f"bad certificate: {refused.verify_message}", no_response=no_response)
    if among(TimeoutError, urllib3.exceptions.TimeoutError):
        return PageError("timed out", retryable=True, no_response=no_response)
    if among(urllib3.exceptions.DecodeError):
        return PageError("the compressed body is damaged", retryable=True)
    if answered:
        return PageError("the answer was cut off", retryable=True)
    if among(ConnectionError, ssl.SSLEOFError) and not among(urllib3.exceptions.ProxyError):
        return PageError("connection closed without an answer", retryable=True, no_response=True)
    if tls := among(ssl.SSLError):
        return PageError(f"TLS failed: {tls.reason}".replace("_", " "), no_response=True)
    if among(urllib3.exceptions.ProxyError):
        return PageError(
            f"the proxy failed: {describe(causes[-1])}", retryable=True, no_response=True
        )
    return PageError(f"the request failed: {describe(causes[-1])}")


def status_text(status: int) -> str:
    return f"{status} {http.client.responses.get(status, '')}".strip()


class Client:
    """Shared by all threads."""

    def __init__(self, seeds: Iterable[str], user_agent: str, timeout: float) -> None:
        origins = {origin_of(url) + "/" for url in seeds}
        self.cookies: Cookies | None = Cookies()
        self.adapter = Adapter(Guard(map(host_of, origins)), timeout)
        self.seed_headers: Mapping[str, str] = {}
        self._seed_origins = origins
        self._user_agent = user_agent
        self._timeout: Any = urllib3.Timeout(connect=timeout, read=timeout)
        self._host_headers: dict[str, Mapping[str, str]] = {}
        self._passwords: dict[str, str] = {}
        self._headers_for = lru_cache(maxsize=1024)(self._collect_headers)

    def add_headers(self, host: str, headers: Mapping[str, str]) -> None:
        """Headers for one host name, or for one port of it."""
        port = host.rpartition("]")[2].partition(":")[2]
        name = host_of(resolve(f"http://{host}/") or "")
        self._host_headers[f"{name}:{port}" if port else name] = headers

    def add_password(self, origin: str, user_and_password: str) -> None:
        value = "Basic " + base64.b64encode(user_and_password.encode()).decode()
        self._passwords = dict.fromkeys(twins_of(origin), value) | self._passwords | {origin: value}

    def trusts(self, url: str) -> bool:
        """Whether the URL is on a seed's host as typed, or on its www. or https twin."""
        plain = twins_of("http:" + url.partition(":")[2])
        origin = origin_of(url)
        return any(each + "/" in self._seed_origins and origin in twins_of(each) for each in plain)

    def _collect_headers(self, origin: str) -> CaseInsensitiveDict[str]:
        netloc, host = netloc_of(origin), host_of(origin)
        headers = CaseInsensitiveDict({"Host": netloc, "User-Agent": self._user_agent})
        headers.update({"Accept": "*/*", "Accept-Encoding": ACCEPT_ENCODING})
        if origin in self._passwords:
            headers["Authorization"] = self._passwords[origin]
        trusted, secure = self.trusts(origin + "/"), origin.startswith("https")
        if trusted:
            headers.update(self.seed_headers)
        if trusted or secure or not self.trusts(f"https://{netloc}/"):  # Never down to plain http.
            with_port = netloc if netloc != host else f"{host}:{443 if secure else 80}"
            for name in (host, with_port):
                headers.update(self._host_headers.get(name, {}))
        return headers

    def request(self, task: Task) -> Request:
        origin = origin_of(task.url)
        headers = self._headers_for(origin).copy()
        if (source := task.referrer) and "referer" not in headers:  # As browsers tell it.
            if origin_of(source) == origin:
                headers["Referer"] = source.partition("#")[0][:4096]
            elif origin.startswith("https") or not source.startswith("https"):
                headers["Referer"] = origin_of(source) + "/"
        return Request(task, headers)

    def send(self, request: Request) -> Response:
        try:
            raw = self._send(request)
        except Exception as error:
            raise _explain(error, answered=False) from None
        if self.cookies and "set-cookie" in raw.headers:
            self.cookies.keep(request.url, raw.headers)
        return Response(raw, self.adapter)

    def _send(self, request: Request) -> Any:
        """A prepared request goes straight to the adapter: a Session would re-quote and leak."""
        url = request.url
        route = self.adapter.route(origin_of(url))
        if self.cookies and (cookie := self.cookies.header(url)):
            cookie = cookie.encode("latin-1").decode(errors="surrogateescape")
            given = request.headers.get("Cookie")
            request.headers["Cookie"] = f"{given}; {cookie}" if given else cookie
        if request.data is not None:
            request.headers["Content-Length"] = str(len(request.data))
        prepared: Any = PreparedRequest()
        prepared.method, prepared.url, prepared.body = request.method, url, request.data
        prepared.headers = dict(request.headers._store.values())
        prepared.headers[TARGET] = route.prefix + target_of(url)
        while True:
            try:
                return self.adapter.send(prepared, stream=True, timeout=self._timeout).raw
            except StaleConnectionError:
                # Its fellows are as old. A new connection never raises this.
                self.adapter.idle.drop(route.pool)
