"""The one way to ask for a URL: for pages, robots.txt and logins, over HTTP or from a folder.

A Fetcher follows no redirect. Whatever fails comes out as a PageError, and a body ends normally
only if it is whole.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from itertools import chain
from typing import Literal, Protocol, Self

from requests.structures import CaseInsensitiveDict
from urllib3 import HTTPHeaderDict

from spider_base.urls import resolve_header
from spider_base.values import Task

CHUNK = 1024 * 1024
REDIRECTS = {300, 301, 302, 303, 307, 308}
PERMANENT = 301, 308


@dataclass(slots=True)
class Request:
    """What is about to be sent. `on_request` hooks may change all but the task."""

    task: Task
    headers: CaseInsensitiveDict[str]
    method: str = "GET"
    data: bytes | None = None
    # Which bodies to download: any, only those that hold links, or none.
    read: Literal["all", "markup", "none"] = "all"
    interval: float = 0  # The least seconds since the last request to its host.
    fetcher: "Fetcher | None" = None  # It answers in place of the crawl's own.
    is_task: bool = True  # False if a plug-in makes it for a page, as a browser does.
    # Whether it may be sent again after a failure. None: if that cannot do anything twice.
    retry: bool | None = None

    @property
    def url(self) -> str:
        return self.task.url


@dataclass(slots=True)
class Response:
    """An answer whose body is still to be read. Use it in a `with` block."""

    url: str
    status: int
    headers: HTTPHeaderDict
    chunks: Iterator[bytes]  # The body, with its content coding removed.
    length: int | None = None  # As announced, before that.
    close: Callable[[], object] = list
    sent: float = field(default_factory=time.monotonic)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def peek(self, size: int) -> bytes:
        """At least `size` bytes of the body, if it has them. `chunks` still gives them."""
        parts = []
        while size > 0 and (chunk := next(self.chunks, None)) is not None:
            parts.append(chunk)
            size -= len(chunk)
        start = b"".join(parts)
        self.chunks = chain([start], self.chunks)
        return start

    @property
    def location(self) -> str | None:
        """Where it leads, if it is a redirect."""
        values = self.headers.getlist("location") if self.status in REDIRECTS else None
        return resolve_header(values[0], self.url) if values and values[0] else None


class Fetcher(Protocol):
    def send(self, request: Request) -> Response: ...


def retry_after(headers: HTTPHeaderDict) -> float:
    """The seconds that a server asks us to wait."""
    value = headers.get("retry-after", "").strip()
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError, OverflowError):
        if until := parsedate_tz(value):
            now = parsedate_tz(headers.get("date", ""))  # The server's clock may be off.
            return max(0, mktime_tz(until) - (mktime_tz(now) if now else time.time()))
    return 0
