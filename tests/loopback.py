"""A whole site in two lines: `site({"/": links("/a"), "/a": "text"})`."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from types import SimpleNamespace


def links(*hrefs):
    return "".join(f'<a href="{href}">to {href}</a>' for href in hrefs)


def answer(body="", status=200, kind="text/html; charset=utf-8", wait=0, **headers):
    """A route. Underscores in a header's name stand for hyphens."""
    data = body.encode() if isinstance(body, str) else body
    fields = {"Content-Type": kind, "Content-Length": len(data)}
    fields |= {name.replace("_", "-"): value for name, value in headers.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value is not None)

    def route(visit):
        time.sleep(wait)
        visit.send(f"HTTP/1.1 {status} Whatever\r\n{head}\r\n".encode("latin-1") + data)

    return route


def moved(location, status=302, **headers):
    return answer(status=status, Location=location, **headers)


def text(body):
    return answer(body, kind="text/plain")


def raw(*parts, forever=b"", gap=0):
    """A route that sends these bytes, then `forever` again and again, and hangs up."""

    def route(visit):
        for part in parts:
            visit.send(part)
            time.sleep(gap)
        while forever and not visit.ended.wait(gap):
            visit.send(forever)
        visit.hang_up()

    return route


def stall(visit):
    visit.ended.wait(60)
    visit.hang_up()


def sequence(*routes):
    """Each route once, and then the last for ever."""
    queue = list(routes)
    return lambda visit: queue.pop(0) if queue[1:] else queue[0]


def tagged(body, kind="text/html"):
    """A route that honours If-None-Match."""
    tag = f'"{hash(body)}"'
    fresh, same = answer(body, kind=kind, ETag=tag), answer(status=304, kind=None)
    return lambda visit: same if visit.headers["If-None-Match"] == tag else fresh


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server
        visit = SimpleNamespace(
            method=self.command,
            target=self.requestline.split()[1],
            headers=self.headers,
            data=self.rfile.read(int(self.headers["Content-Length"] or 0)),
            time=time.monotonic(),
            port=self.client_address[1],
            socket=self.connection,
            send=self.wfile.write,
            hang_up=lambda: setattr(self, "close_connection", True),
            ended=site.ended,
        )
        site.visits.append(visit)
        fallback = None if visit.target.endswith("/robots.txt") else site.routes.get("*")
        route = site.routes.get(visit.target, fallback or answer("missing", 404))
        while route is not None:
            route = (route if callable(route) else answer(route))(visit)

    do_POST = do_PUT = do_CONNECT = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class Site(ThreadingTCPServer):
    """A route is HTML, or a function of the visit that sends or gives another route."""

    daemon_threads = allow_reuse_address = True
    block_on_close = False
    request_queue_size = 256

    def __init__(self, routes, host, tls=None, port=0):
        super().__init__((host, port), _Connection)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.routes, self.visits, self.ended = routes, [], threading.Event()
        self.host, self.port = self.server_address
        self.origin = f"{'https' if tls else 'http'}://{self.host}:{self.port}"
        self.url = self.origin + "/"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def asked(self):
        """The targets in order, but for robots.txt."""
        return [v.target for v in self.visits if not v.target.endswith("/robots.txt")]

    def visits_to(self, target):
        return [visit for visit in self.visits if visit.target == target]

    def stop(self):
        self.ended.set()
        self.shutdown()
        self.server_close()
        for visit in self.visits:
            with suppress(OSError):
                visit.socket.shutdown(2)

    def handle_error(self, *_):
        """The crawler hangs up on purpose in many tests."""


def tree(pages, wait=0):
    """Routes of a binary tree whose pages also link home."""
    routes = {"/": links("/1")}
    for n in range(1, pages):
        children = [f"/{child}" for child in (2 * n, 2 * n + 1) if child < pages]
        routes[f"/{n}"] = answer(f"<h1>page {n}</h1>" + links("/", *children), wait=wait)
    return routes


def wait_for(condition, seconds=20):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.002)
