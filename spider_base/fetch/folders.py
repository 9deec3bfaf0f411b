"""The Fetcher for a folder seed. It reads files as a static host would, and none outside it."""

import html
import mimetypes
import os
from email.utils import formatdate
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from urllib3 import HTTPHeaderDict

from spider_base.fetch import open_files
from spider_base.messages import CHUNK, Request, Response
from spider_base.urls import target_of


class FolderFetcher:
    def __init__(self, root: Path, output: Path | None) -> None:
        self._root = root
        # The crawl's own output is no part of the site, unless the seed is inside it.
        self._hidden = output.resolve() if output and root in output.resolve().parents else None

    def send(self, request: Request) -> Response:
        try:
            response = self._find(request.url)
        except (OSError, ValueError, RuntimeError) as error:  # Unreadable, or no file's name.
            open_files.raise_if_short(error)
            response = None
        return response or _made_up(request.url, 404)

    def _find(self, url: str) -> Response | None:
        name, mark, query = target_of(url).partition("?")
        path = self._root / os.fsdecode(unquote_to_bytes(name)).lstrip("/")
        if name.endswith("/"):
            files = [path / "index.html", path / "index.htm"]
        elif path.is_dir():
            return _made_up(url, 301, Location=f"/{name.lstrip('/')}/{mark}{query}")
        else:
            files = [path, Path(f"{path}.html")]
        file = next((each for each in files if each.is_file()), None)
        real = (file or path).resolve()
        if not real.is_relative_to(self._root) or (
            self._hidden and real.is_relative_to(self._hidden)
        ):
            return None
        return _file(url, file) if file else _made_up(url, 200, _listing(path, self._hidden))


def _file(url: str, path: Path) -> Response:
    media_type, coding = mimetypes.guess_type(path.name)
    media_type = "application/gzip" if coding == "gzip" else None if coding else media_type
    facts, file = path.stat(), path.open("rb", buffering=0)
    headers = HTTPHeaderDict(
        {
            "Content-Type": media_type or "application/octet-stream",
            "Content-Length": str(facts.st_size),
            "Last-Modified": formatdate(facts.st_mtime, usegmt=True),
        }
    )
    chunks = iter(partial(file.read, min(facts.st_size + 1, CHUNK)), b"")
    return Response(url, 200, headers, chunks, facts.st_size, file.close)


def _listing(folder: Path, hidden: Path | None) -> bytes:
    """A folder without an index lists its files, but not hidden ones such as .env or .git."""
    entries = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    names = (each.name + "/" * each.is_dir() for each in entries if each != hidden)
    lines = (f'<p><a href="{quote(os.fsencode(name))}">{html.escape(name)}</a>\n' for name in names)
    return "".join(lines).encode(errors="replace")


def _made_up(url: str, status: int, body: bytes = b"", **more: str) -> Response:
    headers = HTTPHeaderDict({"Content-Type": "text/html; charset=utf-8"} | more)
    return Response(url, status, headers, iter([body]), len(body))
