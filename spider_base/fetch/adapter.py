"""The requests adapter that all crawl threads share: routes, connections and TLS.

The stock adapter parses each URL five times, reads the proxy variables for each request, loads
the CA bundle for each connection and keeps ten hosts. Here all of that is done once.
"""

import os
import socket
import ssl
import threading
import weakref
from collections import OrderedDict
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple
from urllib.request import getproxies

from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter
from requests.utils import (
    DEFAULT_CA_BUNDLE_PATH,
    prepend_scheme_if_needed,
    should_bypass_proxies,
)
from urllib3.util import create_urllib3_context

from spider_base.errors import PageError
from spider_base.fetch.guard import Guard, look_up
from spider_base.fetch.wire import Pool, SecurePool
from spider_base.urls import host_of, netloc_of, origin_of

MAX_IDLE_CONNECTIONS = 256


class Route(NamedTuple):
    pool: Any
    prefix: str  # What goes before the path in the request line.


class _Idle:
    """Kept-alive connections, limited over all hosts together so that files never run out."""

    def __init__(self) -> None:
        self._pools: OrderedDict[Pool, list[Any]] = OrderedDict()
        self._count = 0
        self._lock = threading.Lock()

    def put(self, pool: Pool, connection: Any) -> None:
        with self._lock:
            self._pools.setdefault(pool, []).append(connection)
            self._pools.move_to_end(pool)
            self._count += 1
            full = self._count > MAX_IDLE_CONNECTIONS
            oldest = self._pop(next(iter(self._pools))) if full else None
        if oldest:
            oldest.close()

    def take(self, pool: Pool) -> Any:
        with self._lock:
            connection = self._pop(pool) if pool in self._pools else None
        # Anything to read now is a goodbye, or bytes that would pass for the next answer.
        return connection if connection and connection.is_connected else _closed(connection)

    def drop(self, pool: Pool | None = None) -> None:
        with self._lock:
            for each in [pool] if pool else list(self._pools):
                while each in self._pools:
                    self._pop(each).close()

    def _pop(self, pool: Pool) -> Any:
        self._count -= 1
        connections = self._pools[pool]
        if len(connections) == 1:
            del self._pools[pool]
        return connections.pop()


def _closed(connection: Any) -> None:
    if connection:
        connection.close()


@cache
def _tls_context(bundle: str) -> ssl.SSLContext:
    context = create_urllib3_context()
    try:
        context.load_verify_locations(**{"capath" if os.path.isdir(bundle) else "cafile": bundle})
    except OSError:
        raise PageError(f"cannot read the CA certificates in {bundle}") from None
    return context


class Adapter(HTTPAdapter):
    def __init__(self, guard: Guard, timeout: float) -> None:
        super().__init__(pool_connections=1024, pool_maxsize=1)
        self.timeout = timeout
        self.idle = _Idle()
        self.local_ports: dict[str, int] = {}  # Hosts that are served from a folder.
        self.aborted = False
        self.route = lru_cache(maxsize=1024)(self._route)
        self._guard = guard
        self._proxies = getproxies()
        self._connections: weakref.WeakSet[Any] = weakref.WeakSet()
        self._lock = threading.Lock()

    def _proxy_for(self, origin: str) -> str | None:
        proxy = self._proxies.get(origin.partition(":")[0]) or self._proxies.get("all")
        if not proxy or netloc_of(origin) in self.local_ports:
            return None
        return (
            None if should_bypass_proxies(origin, None) else prepend_scheme_if_needed(proxy, "http")
        )

    def _route(self, origin: str) -> Route:
        scheme, host, proxy = origin.partition(":")[0], host_of(origin), self._proxy_for(origin)
        port = netloc_of(origin)[len(host) + 1 :]
        with self._lock:
            tls = None
            if scheme == "https" or (proxy or "").startswith("https"):
                named = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
                tls = _tls_context(named or DEFAULT_CA_BUNDLE_PATH)
            manager = self.poolmanager
            if proxy:
                if not proxy.startswith(("http://", "https://")):
                    raise PageError("the proxy in the environment is not an http or https proxy")
                self._guard.check_name(host)
                secure = {"proxy_ssl_context": tls} if proxy.startswith("https") else {}
                manager = self.proxy_manager_for(proxy, **secure)
            manager.pool_classes_by_scheme = {"http": Pool, "https": SecurePool}
            options = {"ssl_context": tls} if scheme == "https" else {}
            pool = manager.connection_from_host(host, int(port) if port else None, scheme, options)
            pool.conn_kw["adapter"] = self
        return Route(pool, origin if proxy and scheme == "http" else "")

    def connect(self, connection: Any, host: str, port: int, *, is_proxy: bool) -> socket.socket:
        host = host.strip("[]")
        if host in self.local_ports and not is_proxy:
            addresses = look_up("127.0.0.1", self.local_ports[host])
        elif is_proxy:
            addresses = look_up(host, port)
        else:
            addresses = self._guard.addresses(host, port, self._is_direct)
        with self._lock:
            self._connections.add(connection)
        for family, kind, protocol, _, address in addresses:
            sock = None
            try:
                sock = socket.socket(family, kind, protocol)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                sock.settimeout(self.timeout)
                sock.connect(address)
            except OSError as error:
                _closed(sock)
                cause = (error.strerror or "timed out").lower()
            else:
                return sock
        whom = " to the proxy" if is_proxy else ""
        raise PageError(f"cannot connect{whom}: {cause}", retryable=True, no_response=True)

    def _is_direct(self, host: str) -> bool:
        return not any(self._proxy_for(f"{scheme}://{host}") for scheme in ("http", "https"))

    def abort(self) -> None:
        """End every request in flight."""
        self.aborted = True
        self.idle.drop()
        with self._lock:
            sockets = [connection.sock for connection in self._connections]
        for sock in sockets:
            with suppress(OSError, TypeError):
                # The plain socket's method: TLS's own would change state under the reading thread.
                socket.socket.shutdown(getattr(sock, "socket", sock), socket.SHUT_RDWR)

    def get_connection_with_tls_context(self, request: PreparedRequest, *_: Any, **__: Any) -> Any:
        return self.route(origin_of(request.url or "")).pool

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The shared TLS context verifies certificates and names."""

    def request_url(self, request: PreparedRequest, *_: Any, **__: Any) -> str:
        """Only enough for urllib3 to tell forwarding from tunnelling. See wire.TARGET."""
        return "http://proxied/" if self.route(origin_of(request.url or "")).prefix else "/"

    def build_response(self, req: PreparedRequest, resp: Any) -> Response:
        """A bare response: the full one copies the headers and builds a cookie jar."""
        response = Response.__new__(Response)
        response.request, response.raw = req, resp
        response.status_code, response.headers = resp.status, resp.headers
        return response
