"""stores = warc: one gzipped WARC 1.1 file for each run, in warc/.

Bodies are stored with their content coding removed, and the headers say so. Headers that can hold
a secret are left out. What a kill cuts off at the file's end is removed by the next run.
"""

import io
import os
import shutil
import tempfile
import threading
import time
import zlib
from pathlib import Path
from typing import Any, BinaryIO

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from spider_base import VERSION
from spider_base.plugin import (
    LARGE_BODY,
    Crawl,
    Options,
    Page,
    status_text,
)
from spider_base.urls import target_of

_RECORD = "_warc"  # A note: the digest and date of the record that has the body.
_NOT_MODIFIED = "http://netpreserve.org/warc/1.1/revisit/server-not-modified"
_PUBLIC = {"host", "user-agent", "accept", "accept-encoding", "accept-language", "referer"}


def setup(spider: Crawl, options: Options) -> None:
    store = WarcStore(spider)
    spider.add_store(store)

    @spider.on_robots
    def keep(page: Page) -> None:
        with spider.output.writing():
            store.save(page)

    @spider.on_response
    def keep_redirect_or_error(page: Page) -> None:  # A replay needs them to act as the site did.
        is_redirect = page.location and not page.failure
        if (is_redirect or page.status >= 400) and spider.config.saves(page.location or page.url):
            keep(page)


class _Head(StatusAndHeaders):  # type: ignore[misc]
    def to_ascii_bytes(self, filter_func: Any = None) -> bytes:
        """Our headers hold the wire's bytes as Latin-1, which warcio would take for text."""
        return str(self.to_str(filter_func)).encode("latin-1", "replace") + b"\r\n"


class WarcStore:
    thread_safe = True

    def __init__(self, spider: Crawl) -> None:
        self._spider = spider
        self._lock = threading.Lock()
        self._cut_records = 0  # By a full disk.
        self._secrets = spider.config.secrets()
        self._file: BinaryIO | None = None

    def open(self) -> None:
        spider = self._spider
        folder = spider.output.path / "warc"
        folder.mkdir(exist_ok=True)
        if (unclosed := spider.recall("open_warc")) and (folder / unclosed).exists():
            os.truncate(folder / unclosed, whole_length(folder / unclosed))
        name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}.warc.gz"
        spider.remember({"open_warc": name})
        self._file = (folder / name).open("xb")
        writer = WARCWriter(self._file, warc_version="1.1")
        info = {"software": f"mini_spider/{VERSION}", "format": "WARC File Format 1.1"}
        writer.write_record(writer.create_warcinfo_record(name, info))
        self._file.flush()

    def save(self, page: Page) -> None:
        # Packed outside the lock and appended at once, so a kill seldom finds half a record.
        with page.open() as body, tempfile.SpooledTemporaryFile(LARGE_BODY) as packed:
            writer = WARCWriter(packed, warc_version="1.1")
            writer.write_request_response_pair(*self._records(writer, page, body))
            packed.seek(0)
            with self._lock:
                if self._file:
                    self._cut_records += 1
                    shutil.copyfileobj(packed, self._file, LARGE_BODY)
                    self._file.flush()
                    self._cut_records -= 1

    def _records(self, writer: Any, page: Page, body: BinaryIO) -> tuple[Any, Any]:
        request, url = page.request, page.url.partition("#")[0]
        public = _PUBLIC - self._spider.config.secret_headers
        sent = [(name, value) for name, value in request.headers.items() if name.lower() in public]
        asking = _Head(f"{request.method} {target_of(url)} HTTP/1.1", sent, is_http_request=True)
        first = writer.create_warc_record(url, "request", io.BytesIO(), 0, http_headers=asking)
        size = page.size if page.size is not None else len(page.body)
        received = [*page.stored_headers(self._secrets), ("Content-Length", str(size))]
        answer = _Head(status_text(page.status), received, "HTTP/1.1")
        previous = page.previous if page.size is not None else None
        earlier = previous and previous.sha256 == page.sha256 and previous.notes.get(_RECORD)
        if earlier:
            digest, date = page.notes[_RECORD] = earlier
            record = writer.create_revisit_record(
                url, digest, url, date, None if page.not_modified else answer
            )
            if page.not_modified:
                record.rec_headers.replace_header("WARC-Profile", _NOT_MODIFIED)
            return first, record
        record = writer.create_warc_record(url, "response", body, size, http_headers=answer)
        names = record.rec_headers
        if page.size is not None:
            page.notes[_RECORD] = names["WARC-Payload-Digest"], names["WARC-Date"]
        elif page.headers.get("content-length", str(size)) != str(size) and (
            "content-encoding" not in page.headers or not size
        ):
            names.add_header("WARC-Truncated", "length")  # Only so much of an error is read.
        return first, record

    def close(self) -> None:
        with self._lock:
            file, self._file = self._file, None
        if file:
            file.close()
            if not self._cut_records:
                self._spider.remember({"open_warc": None})


def whole_length(path: Path) -> int:
    """Where the file's last whole gzip member ends."""
    whole, member = 0, zlib.decompressobj(31)
    with path.open("rb") as file:
        while data := file.read(16 * 1024):
            try:
                member.decompress(data)
            except zlib.error:
                break
            if member.eof:
                whole = file.seek(-len(member.unused_data), os.SEEK_CUR)
                member = zlib.decompressobj(31)
    return whole
