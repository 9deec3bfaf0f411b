"""The output folder's files. Each appears whole or not at all, whenever the process dies."""

import itertools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from spider_base.drafts import write_new
from spider_base.errors import CrawlError

_ABANDONED_AFTER = 24 * 3600
_WINDOWS = os.name == "nt"


def long_path(path: str) -> str:
    """The form of an absolute path that Windows takes at any length."""
    if path.startswith("\\\\?\\"):
        return path
    return "\\\\?\\" + (f"UNC{path[1:]}" if path.startswith("\\\\") else path)


class Folder:
    """Files are written in a scratch folder and then renamed. Names are relative to `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._root = os.path.join(long_path(os.path.abspath(path)) if _WINDOWS else path, "")
        self.diverted: dict[str, str] = {}  # Reports that could not be replaced -> their names.
        self._scratch = f"{self._root}.partial-{os.urandom(4).hex()}"
        self._numbers = itertools.count()
        with self.writing():
            path.mkdir(parents=True, exist_ok=True)

    def file(self, name: str) -> str:
        """Its whole path, which may be longer than the 260 characters that Windows allows."""
        return self._root + (name.replace("/", "\\") if _WINDOWS else name)

    def open(self, *, shared: bool) -> None:
        """Clear what killed runs left. In a shared folder, others may still be using theirs."""
        for left in self.path.glob(".partial-" + "[0-9a-f]" * 8):
            with suppress(OSError):
                if not shared or left.stat().st_mtime < time.time() - _ABANDONED_AFTER:
                    shutil.rmtree(left)
        with self.writing():
            os.makedirs(self._scratch)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A block that uses the disk. If the disk fails, the crawl stops with the cause."""
        try:
            yield
        except OSError as error:
            raise self._fault(error) from error

    def _fault(self, error: OSError) -> CrawlError:
        where = error.filename2 or error.filename or self.path
        return CrawlError(f"cannot write to {where}: {error.strerror or error}")

    def close(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def scratch(self) -> str:
        """A name for a file that is not ready yet."""
        return f"{self._scratch}{os.sep}{os.getpid()}-{next(self._numbers)}"

    def write(self, name: str, content: bytes | Path) -> None:
        """Content in a file is linked, where the file system can, so it takes no more disk."""
        try:
            self._write(name, content)
        except OSError as error:
            raise self._fault(error) from error

    def _write(self, name: str, content: bytes | Path) -> None:
        if isinstance(content, Path):
            with suppress(OSError):
                os.link(content, self.file(name))  # If the name is new, that is all.
                return
        scratch = self.scratch()
        if isinstance(content, Path):
            try:
                os.link(content, scratch)
            except OSError:
                shutil.copyfile(content, scratch)
        else:
            write_new(scratch, content)
        self.place(scratch, name)

    @contextmanager
    def text_file(self, name: str, encoding: str = "utf-8") -> Iterator[TextIO]:
        scratch = self.scratch()
        with self.writing():
            with open(scratch, "w", encoding=encoding, errors="replace", newline="") as file:
                yield file
            try:
                self.place(scratch, name)
            except PermissionError:  # On Windows, a spreadsheet holds the file that it shows.
                self.diverted[name] = "{}.new{}".format(*os.path.splitext(name))
                self.place(scratch, self.diverted[name])

    def place(self, scratch: str, name: str) -> None:
        """Move a scratch file to its name. Raises OSError."""
        target = self.file(name)
        try:
            os.replace(scratch, target)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.replace(scratch, target)
