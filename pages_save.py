"""The stores of a crawl, and the file store: URL -> file name, atomic writes, history.

No two URLs share a file, on any file system and in any order of arrival, and no body that was
saved is ever lost: one that is replaced moves to history/ first.
"""

import hashlib
import inspect
import itertools
import os
import re
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path

from spider_base.errors import CrawlError, PageError
from spider_base.names import hash_tag, safe_name
from spider_base.output.folder import Folder
from spider_base.page import Page
from spider_base.plugin import Store
from spider_base.text import describe
from spider_base.urls import host_of, netloc_of, origin_of
from spider_base.validators import Validators
from spider_base.values import Result


class Stores:
    """All the stores of a crawl."""

    def __init__(self) -> None:
        self.files: FileStore | None = None
        self.validators: Validators | None = None  # There are some if there are files.
        self._others: list[tuple[Store, threading.Lock | nullcontext[None]]] = []

    def __bool__(self) -> bool:
        return bool(self.files or self._others)

    def add(self, store: Store) -> None:
        if not callable(getattr(store, "save", None)):
            raise TypeError("a store needs a method save(page)")
        if inspect.iscoroutinefunction(store.save):
            raise TypeError("stores are called from threads, and cannot be async")
        shared = getattr(store, "thread_safe", False)
        self._others.append((store, nullcontext() if shared else threading.Lock()))

    def kinds(self) -> list[str]:
        return sorted(type(store).__name__ for store, _ in self._others)

    def save(self, page: Page) -> None:
        if self.validators:
            self.validators.note(page)
        if self.files:  # First, so that a page which a database refuses is still on disk.
            self.files.save(page)
        self.call("save", page)

    def make_conditional(self, page: Page, most: int) -> bytes | Path | None:
        """Ask for changes only if the saved body is there to stand in. Gives that body."""
        saved, request = page.previous, page.request
        if not (saved and (saved.etag or saved.modified) and request.method == "GET"):
            return None
        fits = self.validators and self.validators.fits(page, saved)
        body = self.files.load(saved, most) if self.files and fits else None
        if body is not None:
            validators = {"If-None-Match": saved.etag, "If-Modified-Since": saved.modified}
            request.headers.update({name: value for name, value in validators.items() if value})
        return body

    def flusher(self) -> Callable[[], None] | None:
        """What makes the pages saved so far durable, if any store holds some back."""
        buffers = any(hasattr(store, "flush") for store, _ in self._others)
        return (lambda: self.call("flush")) if buffers else None

    def call(self, method: str, *arguments: Page) -> None:
        for store, lock in self._others:
            if function := getattr(store, method, None):
                try:
                    with lock:
                        function(*arguments)
                except (PageError, CrawlError):
                    raise
                except Exception as error:
                    raise CrawlError(f"{type(store).__name__} failed: {describe(error)}") from error


class FileStore:
    """pages/HOST/..., with the bytes as they were served."""

    def __init__(self, folder: Folder, history: str | None) -> None:
        self._folder, self._history = folder, history
        self._may_replace = (folder.path / "pages").exists()

    def save(self, page: Page) -> None:
        page.path = name = "pages/" + file_name(page.url, page.media_type)
        if self._may_replace and self._has(page, name):
            return
        if page.is_drafted:
            with self._folder.writing():
                self._folder.place(page.draft, name)
            page.draft = ""
        else:
            self._folder.write(name, page.content)

    def plan_draft(self, page: Page) -> None:
        if page.is_html and not page.previous:
            page.draft = self._folder.scratch()

    def _has(self, page: Page, name: str) -> bool:
        """Whether this body is saved under this name already. Any other moves to history/."""
        before = page.previous and page.previous.path
        file = self._folder.file
        with self._folder.writing():
            if before and before != name and os.path.exists(file(before)):
                self._retire(before)  # The media type changed, and the name with it.
                os.unlink(file(before))
            if page.not_modified and before == name:
                return True
            if not os.access(file(name), os.F_OK):
                return False
            if not (is_same := _digest(Path(file(name))) == page.sha256):
                self._retire(name)
            return is_same

    def load(self, saved: Result, most: int) -> bytes | Path | None:
        """The saved body, if it is there and as it was saved. Beyond `most` bytes, its path."""
        path = Path(self._folder.file(saved.path or ""))
        try:
            if (saved.size or 0) > most:
                return path if _digest(path) == saved.sha256 else None
            with open(path, "rb", buffering=0) as file:
                body = file.read((saved.size or 0) + 1)
        except OSError:
            return None
        return body if hashlib.sha256(body).hexdigest() == saved.sha256 else None

    def _retire(self, name: str) -> None:
        if self._history is None:
            return
        old = Path(self._folder.file(name))
        for number in itertools.count(1):  # Two runs can begin in one second.
            run = self._history if number == 1 else f"{self._history}-{number}"
            kept = f"history/{run}/{name.removeprefix('pages/')}"
            if not os.path.exists(self._folder.file(kept)):
                self._folder.write(kept, old)
                return
            if _digest(Path(self._folder.file(kept))) == _digest(old):
                return


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


# Browsers go by the ending when they open a file from disk, so these types must have theirs.
_BINDING = {
    "text/html": (".html", ".htm"),
    "application/xhtml+xml": (".xhtml",),
    "text/css": (".css",),
    "image/svg+xml": (".svg",),
    "text/javascript": (".js", ".mjs"),
    "application/javascript": (".js", ".mjs"),
    "application/pdf": (".pdf",),
}
_USUAL = {"plain": ".txt", "jpeg": ".jpg", "mpeg": ".mp3", "x-icon": ".ico", "gzip": ".gz"}
_ENDING = re.compile(r"\.(?=\d?[a-z])[a-z0-9]{1,5}$", re.IGNORECASE | re.ASCII)
_MAX_FOLDERS = 120  # Characters in all folders below the host's.


def file_name(url: str, media_type: str) -> str:
    """A readable relative path. It holds a short hash wherever the rest loses something."""
    origin = origin_of(url)
    path, mark, query = url[len(origin) + 1 :].replace("#", "?", 1).partition("?")
    folders, _, last = path.rpartition("/")
    folder, exact = _folder_name(origin, folders + "/" if "/" in path else "")

    found = _ENDING.search(last)
    ending = _ending(found[0] if found else "", media_type)
    stem = last.removesuffix(ending) if last else "index"
    exact = exact and not mark and ending.islower()
    exact = exact and (last.endswith(ending) and stem != "index" if last else ending == ".html")
    stem, stem_exact = safe_name(f"{stem}@{query}" if query else stem)
    if exact and stem_exact:
        return f"{folder}/{stem}{ending}"
    return f"{folder}/{stem}{hash_tag(url)}{ending}"


def _ending(own: str, media_type: str) -> str:
    if endings := _BINDING.get(media_type):
        return own if own.lower() in endings else endings[0]
    if own and own.lower() not in (".html", ".htm", ".php", ".asp", ".aspx", ".jsp"):
        return own
    subtype = re.split("[/+]", media_type)[-1]
    return _USUAL.get(subtype) or (f".{subtype}" if _ENDING.fullmatch(f".{subtype}") else ".bin")


@lru_cache(maxsize=4096)
def _folder_name(origin: str, folders: str) -> tuple[str, bool]:
    """The folders' path, and whether it is whole. A folder's name carries its own hash."""
    host = host_of(origin)
    port, secure = netloc_of(origin)[len(host) + 1 :], origin.startswith("https")
    name, exact = safe_name(host)
    name += "" if exact and "+" not in host else hash_tag(host)
    if port or not secure:
        name += f"+{'https' if secure else ''}{port or 'http'}"
    limit = len(name) + _MAX_FOLDERS
    for segment in folders.split("/")[:-1]:
        part, exact = safe_name(segment)
        # Every file's name has an ending, so no folder's may.
        part += hash_tag(segment) if not exact else "~" if _ENDING.search(part) else ""
        if len(name) + len(part) >= limit:
            return name, False
        name += "/" + part
    return name, True
