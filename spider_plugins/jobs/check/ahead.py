"""Scans a large folder's pages in another process, ahead of the crawl. That saves it a quarter.

A page for which no scan comes is scanned as usual.
"""

import pickle
import sys
import threading
import zlib
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from spider_base.markup.formats import MAX_MARKUP_SIZE
from spider_base.markup.scan import Scan, scan
from spider_base.processes import CORES, end, start

if TYPE_CHECKING:
    from spider_base.plugin import Crawl, Page

_HEAD_START = 150  # Pages that the crawl scans itself, while the process starts.
_SAMPLE, _SMALL = 30, 40_000  # Threads scan larger pages as well, as that lets go of the GIL.
_BATCH, _MOST_WAITING = 20, 600


class Ahead:
    """Thread-safe. Seeds are crawled in their order, so scans are made in that."""

    def __init__(self, spider: "Crawl") -> None:
        self._lock = threading.Lock()
        self._coming: set[str] = set()
        self._waiting: dict[str, tuple[int, Scan]] = {}
        seeds = spider.config.seeds
        if len(seeds.urls) < 2 * _HEAD_START or not seeds.folders or CORES < 2:
            return
        sample = map(spider.file_for, islice(seeds.urls, 0, None, len(seeds.urls) // _SAMPLE))
        if sum(file.stat().st_size for file in sample if file) < _SAMPLE * _SMALL:
            spider.on_start(self._start)
            spider.set_policy(busy_threads=1)  # What is left all needs the GIL.

    def _start(self, spider: "Crawl") -> None:
        seeds = spider.config.seeds
        with suppress(OSError):
            process = self._process = start(__file__)
            spider.on_close(lambda _: end(process))
            files = ((url, spider.file_for(url)) for url in islice(seeds.urls, _HEAD_START, None))
            names = {url: str(file) for url, file in files if file}
            assert process.stdin
            pickle.dump(names, process.stdin)
            process.stdin.close()
            self._coming = set(names)

    def hand_over(self, page: "Page") -> None:
        with self._lock:
            while page.url in self._coming:
                self._read_more()
            checksum, found = self._waiting.pop(page.url, (None, None))
        if found and page.media_type == "text/html" and checksum == zlib.crc32(page.body):
            page.use_scan(replace(found, body=page.body))

    def _read_more(self) -> None:
        assert self._process.stdout
        try:
            batch = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.PickleError):
            self._coming.clear()
            return
        self._coming.difference_update(batch)
        if len(self._waiting) > _MOST_WAITING:  # Those of pages that the settings left out.
            self._waiting.clear()
        self._waiting.update(batch)


def _scanned(file: str) -> tuple[int | None, Scan | None]:
    with suppress(OSError), open(file, "rb") as stream:
        body = stream.read(MAX_MARKUP_SIZE)
        if (found := scan(body, "text/html", anchors=True)).body is body:
            return zlib.crc32(body), replace(found, body=b"")
    return None, None


if __name__ == "__main__":
    pairs = iter(pickle.load(sys.stdin.buffer).items())
    while batch := {url: _scanned(file) for url, file in islice(pairs, _BATCH)}:
        pickle.dump(batch, sys.stdout.buffer)
        sys.stdout.buffer.flush()
