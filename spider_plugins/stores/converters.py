"""Processes that make Markdown, which takes longer than the rest of a page's crawl."""

import pickle
import queue
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from spider_base.markup.markdown import markdown_of
from spider_base.processes import CORES, Process, end, start

if TYPE_CHECKING:
    from spider_base.plugin import Page

_WORTH_IT = 2 * 2**20  # Bytes, which take about as long as starting a process.


def _convert(body: bytes, base: str, content: str | None) -> bytes:
    return markdown_of(body.decode("utf-8-sig", "replace"), base, content).encode(errors="replace")


class Converters:
    """Thread-safe."""

    def __init__(self) -> None:
        self._idle: queue.SimpleQueue[Process | None] = queue.SimpleQueue()
        self._started: list[Process] = []
        self._size = 0
        for _ in range(CORES):
            self._idle.put(None)

    def convert(self, page: "Page") -> bytes:
        is_as_served = page.encoding == "utf-8" and not page.rendered
        body = page.body if is_as_served else page.text.encode(errors="replace")
        job = body, page.base, page.content_selector
        self._size += len(body)
        if self._size > _WORTH_IT and CORES > 1:
            process = self._idle.get()
            try:
                with suppress(OSError, EOFError, ValueError, pickle.PickleError):  # It has ended.
                    process = process or self._start()
                    assert process.stdin and process.stdout
                    pickle.dump(job, process.stdin)
                    process.stdin.flush()
                    return bytes(pickle.load(process.stdout))
            finally:
                self._idle.put(process)
        return _convert(*job)

    def _start(self) -> Process:
        self._started.append(process := start(__file__))
        return process

    def close(self) -> None:
        for process in self._started:
            end(process)


if __name__ == "__main__":
    while True:
        pickle.dump(_convert(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
