"""Keeps no more crawl threads computing than there are cores to use.

Sixteen threads that all want the GIL take a third longer than three, and hold twice the memory.
So a thread rests between two tasks while enough others are busy, and is woken when one of them
has to wait: for the network, or for a plug-in.
"""

import os
import threading
import time
from contextlib import AbstractContextManager, nullcontext

_LONG_WAIT = 0.01
_LARGE_PAGE = 3 * 1024 * 1024


class _Thread(threading.local):
    gate: "Gate | None" = None
    waited = False  # For long, in the task just done.


_current = _Thread()


class Gate:
    """Entered by each crawl thread, for as long as it lives."""

    def __init__(self, width: int = min(max(os.cpu_count() or 1, 2), 4)) -> None:
        self._width, self._busy = width, 0
        self._resting: list[threading.Lock] = []
        self._lock = threading.Lock()
        self._large_pages = threading.Lock()

    def __enter__(self) -> None:
        _current.gate = self
        with self._lock:
            self._busy += 1

    def __exit__(self, *_: object) -> None:
        _current.gate = None
        with self._lock:
            if self._resting and self._busy <= self._width:
                self._resting.pop().release()  # The last to rest has the warmest memory.
            else:
                self._busy -= 1

    def room_for(self, size: int | None) -> AbstractContextManager[object]:
        """A tree takes a dozen times its page's size, so large ones are built one at a time."""
        return self._large_pages if size and size > _LARGE_PAGE else nullcontext()

    def rest_if_crowded(self) -> None:
        """A thread on a slow host goes on: the sooner it asks, the sooner it is out of the way."""
        if _current.waited:
            _current.waited = False
            return
        with self._lock:
            if self._busy <= self._width:
                return
            self._busy -= 1
            self._resting.append(alarm := threading.Lock())
            alarm.acquire()
        alarm.acquire()


class Waiting:
    """A block in which this thread may wait for long. On other threads it does nothing."""

    def __enter__(self) -> None:
        self._gate, self._since = _current.gate, time.monotonic()
        if self._gate:
            self._gate.__exit__()

    def __exit__(self, *_: object) -> None:
        if self._gate:
            self._gate.__enter__()
            _current.waited |= time.monotonic() - self._since > _LONG_WAIT
