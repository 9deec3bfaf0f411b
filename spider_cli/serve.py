"""--serve: answers on loopback from a snapshot, at the site's own paths. It asks no one else."""

import io
import os
import re
import socket
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, BinaryIO, NoReturn
from urllib.parse import quote

from spider_base.markup.formats import MAX_MARKUP_SIZE
from spider_base.plugin import Config, ConfigError
from spider_base.text import printable
from spider_base.urls import resolve, target_of
from spider_cli.archive import Archive, Saved
from spider_cli.terminal import say

_USUAL_PORT = 8000
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'"
_TEXT = re.compile("html|css|javascript|json|xml|mpegurl")
# Any other name is that of a web page which has had its own name point here.
_OWN_NAME = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")


class _Server(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN

    def handle_error(self, *_: Any) -> None:
        """Browsers hang up whenever they have seen enough."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, archive: Archive, *arguments: Any) -> None:
        self._archive = archive
        super().__init__(*arguments)

    def do_GET(self) -> None:
        archive, host = self._archive, self.headers["Host"] or "localhost"
        if not _OWN_NAME.fullmatch(host):
            self.send_error(421)
            return
        url = resolve(f"http://{host}{self.path}") if self.path.startswith("/") else None
        saved = archive.find(target_of(url), self.headers["Referer"] or "") if url else None
        if saved is None and self.path == "/" and archive.local(archive.seed) != "/":
            saved = Saved(archive.seed, 302, None, None, archive.seed)
        if saved and saved.location:
            location = "/" + archive.local(saved.location).lstrip("/")
            self._head(saved.status, {"Location": location, "Content-Length": 0})
        elif saved and saved.path and (archive.folder / saved.path).is_file():
            with (archive.folder / saved.path).open("rb") as file:
                self._send_file(file, saved, f"http://{host}")
        else:
            self.send_error(404, explain="It is not in the snapshot")

    do_HEAD = do_GET  # noqa: N815

    def _send_file(self, file: BinaryIO, saved: Saved, here: str) -> None:
        content_type, size = saved.content_type or "", os.fstat(file.fileno()).st_size
        if _TEXT.search(content_type.lower()) and size <= MAX_MARKUP_SIZE:
            body = self._archive.localized(file.read(), here, is_html="html" in content_type)
            file, size = io.BytesIO(body), len(body)
        start, end, headers = 0, size, dict[str, object]({"Content-Type": content_type})
        if name := quote(saved.file_name or "", safe=""):
            headers["Content-Disposition"] = f"inline; filename*=UTF-8''{name}"
        wanted = re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", self.headers["Range"] or "")
        if wanted and int(wanted[1]) <= (last := min(int(wanted[2] or size), size - 1)):
            start, end = int(wanted[1]), last + 1
            headers["Content-Range"] = f"bytes {start}-{last}/{size}"
        headers |= {"Content-Length": end - start, "Accept-Ranges": "bytes"}
        self._head(206 if "Content-Range" in headers else 200, headers)
        if self.command == "GET" and end > start:
            file.seek(start)
            self.connection.sendfile(file, start, end - start)

    def _head(self, status: int, headers: dict[str, object]) -> None:
        self.send_response(status)
        own = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
        for name, value in (headers | own).items():
            self.send_header(
                name, printable(str(value)).encode("latin-1", "replace").decode("latin-1")
            )
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        """It prints nothing for a request."""


def serve(config: Config, port: int | None) -> NoReturn:
    archive = Archive(config)
    for choice in (_USUAL_PORT, 0) if port is None else (port,):
        try:
            server = _Server(("127.0.0.1", choice), partial(_Handler, archive))
            break
        except OSError as error:
            cause = error.strerror
    else:
        raise ConfigError(f"cannot listen on port {port}: {cause}; choose another with --port")
    address = f"http://127.0.0.1:{server.server_port}{archive.local(archive.seed)}"
    say(f"Serving the snapshot of {archive.seed} at {address} until you press Ctrl-C")
    with server:
        while True:
            server.serve_forever()
