"""Processes that make Markdown. It holds the GIL, and takes longer than the rest of a page's crawl.

Each ends when its input does, so none outlives the crawl. multiprocessing would import the user's
script anew in each, or fork a process that has threads.
"""

import os
import pickle
import queue
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from spider_base.markup.markdown import markdown_of

if TYPE_CHECKING:
    from spider_base.plugin import Page

_WORTH_IT = 2 * 2**20  # Bytes, which take about as long as starting a process.
_COUNT = min(os.cpu_count() or 1, 4)
Process = subprocess.Popen[bytes]


def _convert(body: bytes, base: str, content: str | None) -> bytes:
    return markdown_of(body.decode("utf-8-sig", "replace"), base, content).encode(errors="replace")


class Converters:
    """Thread-safe."""

    def __init__(self) -> None:
        self._idle: queue.SimpleQueue[Process | None] = queue.SimpleQueue()
        self._started: list[Process] = []
        self._size = 0
        for _ in range(_COUNT):
            self._idle.put(None)

    def convert(self, page: "Page") -> bytes:
        is_as_served = page.encoding == "utf-8" and not page.rendered
        body = page.body if is_as_served else page.text.encode(errors="replace")
        job = body, page.base, page.content_selector
        self._size += len(body)
        if self._size > _WORTH_IT and _COUNT > 1:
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
        paths = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
        process = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
            env=os.environ | paths,
            pipesize=2**20,
        )
        self._started.append(process)
        return process

    def close(self) -> None:
        for process in self._started:
            process.kill()
            process.communicate()


if __name__ == "__main__":
    while True:
        pickle.dump(_convert(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
