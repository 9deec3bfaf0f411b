"""A response's body -> a page. A body that is not whole is never kept.

Memory is bounded at any thread count. A body beyond its thread's share goes to a file as it
arrives, so no download waits for another. It is read back when there is room to work on it.
"""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from spider_base.config.settings import Config
from spider_base.errors import PageError
from spider_base.fetch.partials import Partial, Partials
from spider_base.markup.formats import MAX_MARKUP_SIZE, SNIFFED, Format, identify
from spider_base.messages import CHUNK, Response
from spider_base.output.folder import Folder
from spider_base.page import LARGE_BODY, Page
from spider_base.reasons import Reason
from spider_base.values import Outcome

ROOM = 64 * 1024 * 1024  # For bodies that arrive, and as much again for those being worked on.
_MARKUP_WEIGHT = 4  # Its text and links take room too.
_LEAST_PROGRESS = 16 * 1024
_MAX_ERROR_SIZE = 64 * 1024
_ENDLESS = "text/event-stream", "multipart/x-mixed-replace"


def error_body(response: Response) -> bytes:
    """A short body of a redirect or an error. Reading it keeps the connection alive."""
    length = response.length
    if response.status >= 400 if length is None else length <= _MAX_ERROR_SIZE:
        with suppress(PageError):
            return response.peek(_MAX_ERROR_SIZE)
    return b""


class Downloads:
    def __init__(self, config: Config, folder: Folder) -> None:
        self.share = min(ROOM // config.thread_count, LARGE_BODY)
        self._max_size, self._folder = config.max_file_size, folder
        self.partials = Partials(folder)
        self._broken_off: set[str] = set()
        self._free, self._changed = ROOM, threading.Condition()

    def read(self, page: Page, response: Response) -> None:
        """Fill in the page's type and, if its request wants it, its content, size and digest."""
        wanted, declared = page.request.read, page.content_type
        page.media_type, page.format = identify(page.task, declared, b"")
        is_media = declared.startswith(("image/", "video/", "audio/"))
        unwanted = wanted == "markup" and is_media and page.format is Format.OTHER
        if wanted == "none" or unwanted or page.status == 204:
            return
        if declared.startswith(_ENDLESS) or "icy-name" in page.headers:
            raise PageError(Reason.LIVE_STREAM, Outcome.SKIPPED)
        page.media_type, page.format = identify(page.task, declared, response.peek(SNIFFED))
        if wanted == "all" or page.format is not Format.OTHER:
            chunks = self._limited(page, response.chunks, response.length)
            self._keep(page, chunks, response)

    def resume(self, page: Page, response: Response, partial: Partial) -> None:
        """Take in the rest of a body. The page looks as if it had come in one piece."""
        if not partial.is_continued_by(response):
            self.partials.discard(page.url)
            self.partials.refused.add(page.url)
            page.postpone()
            raise PageError(Reason.CUT_OFF)
        page.status, page.headers["Content-Length"] = 200, str(partial.length)
        del page.headers["Content-Range"]
        with self._folder.writing(), partial.path.open("rb") as file:
            page.media_type, page.format = identify(
                page.task, page.content_type, file.read(SNIFFED)
            )
        self._fill(page, self._limited(page, response.chunks, partial.length), partial)

    def _limited(self, page: Page, chunks: Iterator[bytes], length: int | None) -> Iterator[bytes]:
        limit, reason, size = self._max_size, Reason.TOO_LARGE, 0
        if page.format is not Format.OTHER and limit > MAX_MARKUP_SIZE:
            limit, reason = MAX_MARKUP_SIZE, Reason.MARKUP_TOO_LARGE
        for chunk in chunks:
            size += len(chunk)
            if max(size, length or 0) > limit:
                raise PageError(reason, Outcome.SKIPPED)
            yield chunk

    def _keep(self, page: Page, chunks: Iterator[bytes], response: Response) -> None:
        """A body goes to a file once it outgrows memory, or if it breaks off and can be resumed."""
        held: list[bytes] = []
        size, failure = 0, None
        try:
            for chunk in chunks:
                held.append(chunk)
                if (size := size + len(chunk)) > self.share:
                    break
            else:
                page.content = b"".join(held)
                page.size, page.sha256 = size, hashlib.sha256(page.content).hexdigest()
                self.partials.discard(page.url)
                return
        except PageError as error:
            failure = error
        if partial := self.partials.begin(page.request, response):
            self._fill(page, chain(_drained(held), chunks), partial, failure)
        elif failure:
            raise failure
        else:
            page.content = Path(self._folder.scratch())
            self._write(page, page.content, 0, chain(_drained(held), chunks))

    def _fill(
        self,
        page: Page,
        chunks: Iterator[bytes],
        partial: Partial,
        failure: PageError | None = None,
    ) -> None:
        """An attempt that adds to the file costs no retry, unless it has had to begin again."""
        try:
            self._write(page, partial.path, partial.size, chunks)
            if failure or page.size != partial.length:
                page.size = page.sha256 = None
                raise failure or PageError(Reason.CUT_OFF)
        except PageError as error:
            size, is_first = partial.path.stat().st_size, page.url not in self._broken_off
            self._broken_off.add(page.url)
            if error.outcome is Outcome.SKIPPED or size > partial.length:
                self.partials.discard(page.url)
            elif size >= partial.size + _LEAST_PROGRESS and (partial.size or is_first):
                page.postpone()
            raise
        page.content = Path(self._folder.scratch())
        with self._folder.writing():
            partial.path.replace(page.content)
        self.partials.discard(page.url)

    def _write(self, page: Page, path: Path, start: int, chunks: Iterator[bytes]) -> None:
        with self._folder.writing(), path.open("r+b" if start else "wb") as file:
            digest = hashlib.sha256()
            while file.tell() < start and (old := file.read(min(CHUNK, start - file.tell()))):
                digest.update(old)
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
            page.size, page.sha256 = file.tell(), digest.hexdigest()

    @contextmanager
    def in_hand(self, page: Page) -> Iterator[None]:
        """Wait for room to work on the page. One that needs all of it is worked on alone."""
        size, is_markup = page.size or 0, page.format is not Format.OTHER
        weight = min(size * _MARKUP_WEIGHT, ROOM) if is_markup else min(size, LARGE_BODY)
        weight = weight if weight > self.share // 4 else 0  # Small pages never wait.
        if weight:
            with self._changed:
                self._changed.wait_for(lambda: self._free >= weight)
                self._free -= weight
        try:
            if isinstance(spare := page.content, Path) and (is_markup or size <= LARGE_BODY):
                page.content = spare.read_bytes()
                if not page.not_modified:
                    spare.unlink()
            yield
        finally:
            if weight:
                with self._changed:
                    self._free += weight
                    self._changed.notify_all()

    def release(self, page: Page) -> None:
        """The task is over, so a body that waited in a spare file is the saved one or none."""
        page.is_over = True
        page.forget()
        if page.draft:
            with suppress(OSError):
                os.unlink(page.draft)
        if isinstance(page.content, Path) and not page.not_modified:
            page.content.unlink(missing_ok=True)
            page.content = Path(self._folder.file(page.path)) if page.path else page.content


def _drained(chunks: list[bytes]) -> Iterator[bytes]:
    chunks.reverse()
    while chunks:
        yield chunks.pop()
