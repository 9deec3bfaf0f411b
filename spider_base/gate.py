"""Keeps no more crawl threads computing than there are cores to use.

Sixteen threads that all want the GIL take a third longer than three, and hold twice the memory.
So while enough others are busy, a thread rests between two tasks, or lines up with a slow answer.
It is woken when one of them has to wait: for the network, or for a plug-in. Slow answers go
first, so a quick host starves no other. No thread holds a lock while it is held up here.
"""

import os
import threading
import time
from collections import deque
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
        self._resting: deque[threading.Lock] = deque()
        self._answered: deque[threading.Lock] = deque()
        self._lock = threading.Lock()
        self._large_pages = threading.Lock()

    def __enter__(self) -> None:
        _current.gate = self
        with self._lock:
            self._busy += 1

    def __exit__(self, *_: object) -> None:
        _current.gate = None
        with self._lock:
            if self._busy > self._width or not (self._answered or self._resting):
                self._busy -= 1
            elif self._answered:
                self._answered.popleft().release()
            else:
                self._resting.pop().release()  # The last to rest has the warmest memory.

    def line_up(self) -> None:
        """After a slow answer: wait for a turn to work on it."""
        if _current.waited:
            self._pause(self._answered, gives_way=False)

    def rest_if_crowded(self) -> None:
        """A thread on a slow host goes on: the sooner it asks, the sooner it is out of the way."""
        if _current.waited:
            _current.waited = False
        else:
            self._pause(self._resting, gives_way=True)

    def _pause(self, line: deque[threading.Lock], *, gives_way: bool) -> None:
        with self._lock:
            if self._busy > self._width:
                self._busy -= 1
            elif gives_way and self._answered:
                self._answered.popleft().release()
            else:
                return
            line.append(alarm := threading.Lock())
            alarm.acquire()
        alarm.acquire()

    def room_for(self, size: int | None) -> AbstractContextManager[object]:
        """A tree takes a dozen times its page's size, so large ones are built one at a time."""
        return self._large_pages if size and size > _LARGE_PAGE else nullcontext()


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
