"""A response's body -> a page, in bounded memory. A body that is not whole is never kept."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from spider_base.errors import PageError
from spider_base.fetch.client import Response
from spider_base.markup.formats import MAX_MARKUP_SIZE, Format
from spider_base.output.folder import Folder
from spider_base.page import Page
from spider_base.values import Outcome

LARGE_BODY = 8 * 1024 * 1024  # Beyond this, a body without links is kept in a file.
_MAX_ERROR_SIZE = 64 * 1024


def refuse_streams(response: Response) -> None:
    headers = response.headers
    endless = ("text/event-stream", "multipart/x-mixed-replace")
    if headers.get("content-type", "").startswith(endless) or "icy-name" in headers:
        raise PageError("a live stream, which has no end", Outcome.SKIPPED)


def error_body(response: Response) -> bytes:
    """A short body of a redirect or an error. Reading it keeps the connection alive."""
    length = response.length
    if response.status >= 400 if length is None else length <= _MAX_ERROR_SIZE:
        with suppress(PageError):
            return response.start(_MAX_ERROR_SIZE)
    return b""


def download(
    page: Page, chunks: Iterator[bytes], length: int | None, most: int, folder: Folder
) -> None:
    """Fill in the page's content, size and digest."""
    limit, why = most, "larger than max_file_size"
    if page.format is not Format.OTHER and most > MAX_MARKUP_SIZE:
        limit, why = MAX_MARKUP_SIZE, "HTML, CSS or a sitemap larger than 64 MB"
    digest, size = hashlib.sha256(), 0

    def measured() -> Iterator[bytes]:
        nonlocal size
        for chunk in chunks:
            size += len(chunk)
            if max(size, length or 0) > limit:
                raise PageError(why, Outcome.SKIPPED)
            digest.update(chunk)
            yield chunk

    held, rest = [], measured()
    for chunk in rest:
        held.append(chunk)
        if size > LARGE_BODY and page.format is Format.OTHER:
            page.content = Path(folder.scratch())
            with page.content.open("wb") as file:
                file.writelines(chain(held, rest))
            break
    else:
        page.content = b"".join(held)
    page.size, page.sha256 = size, digest.hexdigest()
