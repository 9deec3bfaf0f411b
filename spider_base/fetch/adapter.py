"""The requests adapter that all crawl threads share: routes, connections and TLS.

The stock adapter parses each URL five times, reads the proxy variables for each request, loads
the CA bundle for each connection and keeps ten hosts. Here all of that is done once.
"""

import http.client
import os
import socket
import ssl
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import chain
from typing import Any
from urllib.request import getproxies

from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH, prepend_scheme_if_needed, should_bypass_proxies
from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.util import create_urllib3_context, parse_url

from spider_base.config.settings import Config
from spider_base.errors import CrawlError, PageError
from spider_base.fetch import open_files
from spider_base.fetch.connect import connect
from spider_base.fetch.guard import Guard, look_up
from spider_base.fetch.wire import Answer, request_bytes, wait_in_kernel
from spider_base.reasons import Reason
from spider_base.text import describe
from spider_base.urls import host_of, netloc_of, origin_of, target_of

MAX_IDLE_CONNECTIONS = 256
_BUNDLE_VARIABLES = "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"
_PORTS = {"http": 80, "https": 443}


class _Connection(HTTPConnection):
    """urllib3 does TLS and tunnels, on a socket that the address guard has passed."""

    open_socket: Callable[[], socket.socket]

    def _new_conn(self) -> socket.socket:  # The one private name of urllib3 that is used.
        return self.open_socket()


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Idle:
    """Kept-alive connections, limited over all hosts together so that files never run out."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._origins: OrderedDict[str, list[_Connection]] = OrderedDict()
        self._count = 0
        self._lock = threading.Lock()

    def put(self, origin: str, connection: _Connection) -> None:
        with self._lock:
            self._origins.setdefault(origin, []).append(connection)
            self._origins.move_to_end(origin)
            self._count += 1
            if self._count > self._most:
                self._pop(next(iter(self._origins))).close()

    def take(self, origin: str) -> _Connection | None:
        with self._lock:
            connection = self._pop(origin) if origin in self._origins else None
        # Anything to read now is a goodbye, or bytes that would pass for the next answer.
        if connection and not connection.is_connected:
            connection.close()
            return None
        return connection

    def drop(self, origin: str | None = None) -> None:
        with self._lock:
            for each in [origin] if origin else list(self._origins):
                while each in self._origins:
                    self._pop(each).close()

    def _pop(self, origin: str) -> _Connection:
        self._count -= 1
        connections = self._origins[origin]
        if len(connections) == 1:
            del self._origins[origin]
        return connections.pop()


@cache
def _tls_context(*bundles: str) -> ssl.SSLContext:
    """With no authorities, it verifies nothing."""
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if bundles else ssl.CERT_NONE)
    # From Python 3.13 on this flag is set, and refuses authorities that browsers accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.options &= ~getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)  # Some builds set it.
    for bundle in bundles:
        try:
            context.load_verify_locations(
                **{"capath" if os.path.isdir(bundle) else "cafile": bundle}
            )
        except OSError as error:
            open_files.raise_if_short(error)
            raise CrawlError(f"cannot read the CA certificates in {bundle}") from None
    return context


class _Route:
    """The way to one origin. It stands where requests expects a pool of urllib3."""

    def __init__(self, adapter: "Adapter", origin: str, proxy: str | None) -> None:
        self._adapter, self._origin = adapter, origin
        self._scheme, self._host = origin.partition(":")[0], host_of(origin)
        self._port = int(netloc_of(origin)[len(self._host) + 1 :] or _PORTS[self._scheme])
        self._proxy = parse_url(proxy) if proxy else None
        self._proxy_headers = adapter.proxy_headers(proxy) if proxy else {}
        self._public_name = adapter.public_names.get(origin) if self._scheme == "https" else None
        self.forwards = bool(proxy) and self._scheme == "http"

    def urlopen(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], **_: Any
    ) -> Answer:
        idle = self._adapter.idle
        headers = {**headers, **self._proxy_headers} if self.forwards else headers
        data = request_bytes(method, url, headers, body)
        if kept := idle.take(self._origin):
            try:
                return self._ask(kept, method, data)
            except (ConnectionError, ssl.SSLEOFError):  # It was closed as it was used again.
                if method != "GET":
                    raise
                idle.drop(self._origin)  # Its fellows are as old.
        return self._ask(self._connect_by_any_name(), method, data)

    def _ask(self, connection: _Connection, method: str, data: bytes) -> Answer:
        keep = partial(self._adapter.idle.put, self._origin, connection)
        sock: Any = connection.sock
        try:
            if self._adapter.aborted.is_set():
                raise PageError(Reason.CUT_OFF)
            sock.sendall(data)
            return Answer(sock, method, self._adapter.timeout, keep, connection.close)
        except BaseException:
            connection.close()
            raise

    def _connect_by_any_name(self) -> _Connection:
        """A node has the public name's certificate, and a staging host may have only its own."""
        if name := self._public_name:
            try:
                return self._connect(name)
            except ssl.SSLError:
                connection, self._public_name = self._connect(), None
                return connection
        return self._connect()

    def _connect(self, name: str | None = None) -> _Connection:
        adapter, proxy = self._adapter, self._proxy
        scheme, host, port = self._scheme, self._host, self._port
        if proxy:
            scheme, host = proxy.scheme or "", proxy.host or ""
            port = proxy.port or _PORTS[scheme]
        options: dict[str, Any] = {"timeout": adapter.timeout}
        if secure := "https" in (scheme, self._scheme):
            options["ssl_context"] = adapter.tls_context(host if self.forwards else self._host)
            options["server_hostname"] = name
            if proxy and not self.forwards:
                settings = ProxyConfig(adapter.tls_context(host), False, None, None)
                options |= {"proxy": proxy, "proxy_config": settings}
        host = host.strip("[]")
        connection = (_SecureConnection if secure else _Connection)(host, port, **options)
        connection.open_socket = partial(adapter.open_socket, host, port, is_proxy=bool(proxy))
        if "proxy" in options:
            connection.set_tunnel(self._host, self._port, self._proxy_headers, scheme)
        adapter.watch(connection)
        try:
            connection.connect()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            if proxy and not isinstance(error, ssl.SSLError | TimeoutError):
                raise PageError(Reason.PROXY_FAILED + describe(error)) from None
            raise
        wait_in_kernel(connection.sock, adapter.timeout)
        return connection


class Adapter(HTTPAdapter):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.timeout, self._insecure_hosts = config.crawl_timeout, config.insecure_hosts
        self.idle = _Idle(min(MAX_IDLE_CONNECTIONS, open_files.most_idle(config.thread_count)))
        self.aborted = threading.Event()
        self._route = lru_cache(maxsize=1024)(self._find_route)
        homes = config.seeds.homes.values()
        self.public_names = {origin_of(h.server): host_of(h.base) for h in homes if h.server}
        local = (home.server or "http://localhost/" for home in homes)
        self._guard = Guard(map(host_of, chain(local, config.seeds.urls)))
        self._proxies = getproxies()
        self._connections: weakref.WeakSet[_Connection] = weakref.WeakSet()
        self._lock = threading.Lock()

    def _proxy_for(self, origin: str) -> str | None:
        proxy = self._proxies.get(origin.partition(":")[0]) or self._proxies.get("all")
        return None if not proxy or should_bypass_proxies(origin, None) else proxy

    def _find_route(self, origin: str) -> _Route:
        if not (proxy := self._proxy_for(origin)):
            return _Route(self, origin, None)
        self._guard.check_name(host_of(origin))
        with suppress(ValueError):  # Its message would quote the proxy's password.
            if (proxy := prepend_scheme_if_needed(proxy, "http")).startswith(("http:", "https:")):
                return _Route(self, origin, proxy)
        raise PageError(Reason.BAD_PROXY)

    def tls_context(self, host: str) -> ssl.SSLContext:
        bundles = [os.environ[name] for name in _BUNDLE_VARIABLES if os.environ.get(name)]
        bundles = bundles or [DEFAULT_CA_BUNDLE_PATH]
        bundles += filter(os.path.isdir, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep))
        with self._lock:  # Loading takes 20 ms, so only one thread does it.
            if host in self._insecure_hosts:
                return _tls_context()
            return _tls_context(*dict.fromkeys(bundles))

    def open_socket(self, host: str, port: int, *, is_proxy: bool) -> socket.socket:
        guard = self._guard
        found = look_up(host, port) if is_proxy else guard.addresses(host, port, self._is_direct)
        try:
            return connect(found, self.timeout)
        except OSError as error:
            open_files.raise_if_short(error)
            cause = (error.strerror or "timed out").lower()
        raise PageError((Reason.NO_PROXY if is_proxy else Reason.NO_CONNECTION) + cause)

    def _is_direct(self, host: str) -> bool:
        return not any(self._proxy_for(f"{scheme}://{host}") for scheme in _PORTS)

    def watch(self, connection: _Connection) -> None:
        with self._lock:
            self._connections.add(connection)

    def abort(self) -> None:
        """End every request in flight."""
        self.aborted.set()
        self.idle.drop()
        with self._lock:
            sockets: list[Any] = [connection.sock for connection in self._connections]
        for sock in sockets:
            with suppress(OSError, TypeError):
                # The plain socket's method: TLS's own would change state under the reading thread.
                socket.socket.shutdown(getattr(sock, "socket", sock), socket.SHUT_RDWR)

    # The methods that requests documents for subclasses.

    def get_connection_with_tls_context(self, request: PreparedRequest, *_: Any, **__: Any) -> Any:
        return self._route(origin_of(request.url or ""))

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The shared TLS context verifies certificates and names."""

    def request_url(self, request: PreparedRequest, *_: Any, **__: Any) -> str:
        origin, target = origin_of(request.url or ""), target_of(request.url or "")
        return origin + target if self._route(origin).forwards else target

    def build_response(self, req: PreparedRequest, resp: Any) -> Response:
        """Only `raw` is read. The stock method copies the headers and fills a cookie jar."""
        response = Response.__new__(Response)
        response.request, response.raw, response.status_code = req, resp, resp.status
        response.headers = resp.headers
        return response
