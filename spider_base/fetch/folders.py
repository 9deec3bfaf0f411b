"""Serves a folder seed on loopback, as a static host would. Nothing outside it is served."""

import html
import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import quote, unquote


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_head(self) -> Any:
        # Last-Modified counts in seconds, and a site can be rebuilt twice in one.
        del self.headers["If-Modified-Since"]
        try:
            path = Path(self.translate_path(self.path))
            candidates = (path, path / "index.html", path / "index.htm")
            inside = all(each.resolve().is_relative_to(self.directory) for each in candidates)
        except (OSError, ValueError, RuntimeError):
            inside = False
        if inside:
            return super().send_head()
        self.send_error(404)
        return None

    def list_directory(self, path: Any) -> io.BytesIO:
        """A folder without an index lists its files, but not hidden ones such as .env or .git."""
        entries = sorted(each for each in Path(path).iterdir() if not each.name.startswith("."))
        hrefs = (quote(os.fsencode(each.name)) + "/" * each.is_dir() for each in entries)
        body = "".join(f'<p><a href="{h}">{html.escape(unquote(h))}</a>\n' for h in hrefs).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return io.BytesIO(body)

    def translate_path(self, path: str) -> str:
        """/about is about.html, as on most static hosts."""
        name = super().translate_path(path)
        return (
            name + ".html" if not Path(name).exists() and Path(name + ".html").is_file() else name
        )

    def log_message(self, *_: Any) -> None:
        pass


class _Server(ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 512

    def handle_error(self, *_: Any) -> None:
        """The crawl hangs up on bodies that it does not need."""


@contextmanager
def serve(folder: Path) -> Iterator[int]:
    """Gives the port."""
    with _Server(("127.0.0.1", 0), partial(_Handler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
