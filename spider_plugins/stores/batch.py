"""What the database stores share: one row for each page, written in batches, through outages."""

import hashlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from spider_base.plugin import (
    CrawlError,
    Page,
    PageError,
)
from spider_base.text import printable
from spider_base.urls import without_password

PATIENCE = 15  # Seconds that a server may be away before the crawl stops.
_BATCH_BYTES = 4 * 1024 * 1024
_LEAST_RATE = 1024 * 1024  # Bytes a second, by which a large batch gets more time.
Row = dict[str, Any]


def _within(seconds: float, call: Callable[..., None], *arguments: Any) -> None:
    """Not every driver has a timeout for a server that is connected, but has gone silent."""
    errors: list[Exception] = []

    def run() -> None:
        try:
            call(*arguments)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive():
        raise TimeoutError("it does not answer")
    if errors:
        raise errors[0]


def key_of(row: Row) -> str:
    return hashlib.sha256(row["url"].encode()).hexdigest()


class BatchStore(ABC):
    thread_safe = True
    errors: tuple[type[Exception], ...]  # The driver's.
    max_body: int

    def __init__(self, url: str, secrets: Collection[str]) -> None:
        self.name, self._secrets = without_password(url), secrets
        self._rows: dict[str, Row] = {}
        self._bytes = 0
        self._adding, self._writing = threading.Lock(), threading.Lock()
        self._failure: CrawlError | None = None

    @abstractmethod
    def connect(self) -> None: ...

    @abstractmethod
    def write(self, rows: list[Row]) -> None:
        """Insert or replace the rows. It may be called again with the same ones."""

    @abstractmethod
    def disconnect(self) -> None: ...

    def close(self) -> None:
        with suppress(TimeoutError):
            _within(1, self.disconnect)

    def open(self) -> None:
        try:
            _within(PATIENCE, self.connect)
        except Exception as error:
            raise self._down(error) from None

    def save(self, page: Page) -> None:
        if (page.size or 0) > self.max_body:
            raise PageError(f"too large for {self.name}, which takes {self.max_body:,} bytes")
        headers: dict[str, str] = {}
        for name, value in page.stored_headers(self._secrets):
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        row = {
            "url": page.url,
            "status": page.status,
            "content_type": printable(page.content_type),
            "headers": headers,
            "body": page.body,
            "sha256": page.sha256,
            "fetched_at": datetime.fromtimestamp(page.fetched_at, UTC),
        }
        with self._adding:
            self._rows[page.url] = row
            self._bytes += page.size or 0
            full = self._bytes > _BATCH_BYTES
            self._bytes = 0 if full else self._bytes
        if full:
            self.flush()

    def flush(self) -> None:
        with self._writing:
            if self._failure:  # Rows were lost, so no page may count as done any more.
                raise self._failure
            with self._adding:
                rows, self._rows, self._bytes = list(self._rows.values()), {}, 0
            size = sum(len(row["body"]) for row in rows)
            give_up = time.monotonic() + PATIENCE
            while rows:
                try:
                    _within(
                        max(give_up - time.monotonic(), 1) + size / _LEAST_RATE, self.write, rows
                    )
                    return
                except Exception as error:
                    if not isinstance(error, self.errors) or time.monotonic() > give_up:
                        self._failure = self._down(error)
                        raise self._failure from None
                    time.sleep(0.25)

    def _down(self, error: Exception) -> CrawlError:
        cause = str(getattr(error, "orig", None) or error).partition("\n")[0][:300]
        return CrawlError(f"cannot write to the store {self.name}: {cause}")
