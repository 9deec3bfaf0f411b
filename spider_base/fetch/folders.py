"""The Fetcher for a folder seed. It reads files as a static host would, and none outside it.

Names are looked up in listings, so letter case counts on every system, as it does on the host.
"""

import mimetypes
import os
from collections.abc import Iterator
from email.utils import formatdate
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from urllib3 import HTTPHeaderDict

from spider_base.fetch import open_files
from spider_base.messages import CHUNK, Request, Response
from spider_base.urls import origin_of, resolve, target_of

_INDEXES = "index.html", "index.htm"
_PAGES = ".html", ".htm", ".xhtml"
_UNESCAPED = "/!$&'()*+,;=:@[]|"  # As browsers leave them in a path.


class StaticSite:
    """Which file of a folder answers at which path. Paths are relative, and spelt as in a URL."""

    def __init__(self, root: Path, output: Path | None) -> None:
        self.root = root
        # The crawl's own output is no part of the site, unless the seed is inside it.
        self._hidden = str(output.resolve()) if output and root in output.resolve().parents else ""
        self._listing = lru_cache(maxsize=1024)(self._list)

    def _list(self, folder: str) -> dict[str, bool]:
        """Each name that may be served, and whether it is a folder's."""
        try:
            with os.scandir(folder) as entries:
                return {each.name: each.is_dir() for each in entries if self._is_served(each)}
        except OSError as error:
            open_files.raise_if_short(error)
            return {}

    def _is_served(self, entry: os.DirEntry[str]) -> bool:
        if not entry.is_symlink():
            return entry.path != self._hidden and (entry.is_file() or entry.is_dir())
        real = Path(os.path.realpath(entry.path))
        is_hidden = self._hidden and real.is_relative_to(self._hidden)
        return real.is_relative_to(self.root) and not is_hidden and real.exists()

    def file_at(self, path: str) -> str | None:
        *folders, last = os.fsdecode(unquote_to_bytes(path)).split("/")
        folder = str(self.root)
        for name in filter(None, folders):
            if not self._listing(folder).get(name):
                return None
            folder = os.path.join(folder, name)
        names, listing = (last, last + ".html") if last else _INDEXES, self._listing(folder)
        return next((os.path.join(folder, n) for n in names if listing.get(n) is False), None)

    def pages(self, folder: str = "", path: str = "") -> Iterator[str]:
        """The path of each HTML file, but for those in .git, node_modules and the like."""
        folder = folder or str(self.root)
        listing = self._listing(folder)
        index = next((name for name in _INDEXES if listing.get(name) is False), None)
        yield from [path] if index else ()
        for name, is_folder in sorted(listing.items()):
            if name == index or name == "node_modules" or name[0] == ".":
                continue
            if is_folder and not os.path.islink(inner := os.path.join(folder, name)):
                yield from self.pages(inner, f"{path}{_in_url(name)}/")
            elif not is_folder and name.lower().endswith(_PAGES):
                yield path + _in_url(name)


def _in_url(name: str) -> str:
    return quote(os.fsencode(name), _UNESCAPED)


class FolderFetcher:
    def __init__(self, site: StaticSite, base: str) -> None:
        self._site, self._base, self._start = site, base, len(target_of(base))

    def file_for(self, url: str) -> str | None:
        return self._site.file_at(target_of(url).partition("?")[0][self._start :])

    def send(self, request: Request) -> Response:
        url = request.url
        path, mark, query = target_of(url).partition("?")
        if origin_of(url) != origin_of(self._base):  # Its http or www. twin.
            return _made_up(url, 301, Location=origin_of(self._base) + target_of(url))
        try:
            if len(path) >= self._start and (file := self.file_for(url)):
                return _file(url, file)
        except OSError as error:
            open_files.raise_if_short(error)
            return _made_up(url, 403)
        if not path.endswith("/") and self.file_for(folder := f"{origin_of(url)}{path}/"):
            return _made_up(url, 301, Location=resolve(folder + mark + query) or folder)
        return _made_up(url, 404)


@lru_cache(maxsize=256)
def _media_type(ending: str) -> str:
    media_type, coding = mimetypes.guess_type("file" + ending)
    media_type = "application/gzip" if coding == "gzip" else None if coding else media_type
    return media_type or "application/octet-stream"


_date = lru_cache(maxsize=256)(partial(formatdate, usegmt=True))


def _file(url: str, path: str) -> Response:
    file = open(path, "rb", buffering=0)  # noqa: SIM115 (The response closes it.)
    facts, headers = os.fstat(file.fileno()), HTTPHeaderDict()
    headers["Content-Type"] = _media_type(os.path.splitext(path)[1])
    headers["Content-Length"] = str(facts.st_size)
    headers["Last-Modified"] = _date(int(facts.st_mtime))
    chunks = iter(partial(file.read, min(facts.st_size + 1, CHUNK)), b"")
    return Response(url, 200, headers, chunks, facts.st_size, file.close)


def _made_up(url: str, status: int, **more: str) -> Response:
    return Response(url, status, HTTPHeaderDict({"Content-Type": "text/html"} | more), iter(()), 0)
