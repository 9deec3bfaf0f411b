"""Shares the cores out while the CPU is the limit, as it is against a folder or a server next door.

Threads that take turns at the GIL are a quarter faster on one core than on several. So the crawl
threads then keep to one, where the system allows that, and the pool's processes get the others.
Threads that may have work outside the GIL keep all cores, and fewer of them get a task.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from spider_base.processes import Pool

_TICK = 0.01
_TICK_WHEN_CONFINED = 0.2
_MOST_PROCESSES = 4  # The crawl threads can keep no more at work.
_QUICK = 0.003  # A response this quick needs no other request to hide its latency.
# In cores. Below _CALM, the crawl waits for the network again, or another program has its core.
_CALM, _BUSY = 0.55, 0.7


class Load:
    def __init__(self, thread_count: int) -> None:
        self.pool, self._cores = Pool(most_callers=thread_count - 1), all_cores()
        self.pool.take_spare()
        self.most_tasks = math.inf
        self._threads: list[int] = []
        self._core: int | None = None  # Their own.
        self._quick_until = 0.0
        self._wall, self._cpu = time.monotonic(), time.process_time()

    def may_confine(self, threads: Iterable[threading.Thread]) -> None:
        """These threads need the GIL for nearly all that they do."""
        if sys.platform == "linux":
            self._threads = [thread.native_id or 0 for thread in threads]
            self.pool.takes_all = True

    def observe(self, elapsed: float) -> None:
        """Take in the time of a response."""
        if elapsed < _QUICK:
            self._quick_until = self._wall + 5 * _TICK

    @property
    def interval(self) -> float:
        """Between ticks. Each takes the GIL to another core, so they are few once that counts."""
        return _TICK if self._core is None else _TICK_WHEN_CONFINED

    def tick(self) -> None:
        if (elapsed := time.monotonic() - self._wall) < self.interval:
            return
        used, pool = (time.process_time() - self._cpu) / elapsed, self.pool
        wants_more = pool.is_short() and len(pool.pids) < min(len(self._cores) - 1, _MOST_PROCESSES)
        if used > _BUSY and self._threads and (wants_more or pool.pids):
            self._core = _current_core() if self._core is None else self._core
            _allow(self._threads, {self._core})
        elif used < _CALM and self._core is not None:
            self._core = None
            _allow([*self._threads, *pool.pids], self._cores)
        if used > _BUSY and wants_more:
            pool.grow()
        if self._core is not None:
            _allow(pool.pids, self._cores - {self._core})
        is_crowded = used > _BUSY and self._wall < self._quick_until and self._core is None
        self.most_tasks = len(self._cores) + 1 if is_crowded else math.inf
        self._wall, self._cpu = time.monotonic(), time.process_time()


def all_cores() -> set[int]:
    if sys.platform == "linux":
        return os.sched_getaffinity(os.getpid())
    return set(range(os.cpu_count() or 1))


def use_all_cores() -> None:
    """For a thread that a crawl thread has started, and that may have inherited its one core."""
    _allow([0], all_cores())


def _current_core() -> int:
    """The system has chosen it as a free one. See `processor` in proc_pid_stat(5)."""
    with suppress(OSError):
        return int(Path("/proc/thread-self/stat").read_bytes().rpartition(b")")[2].split()[36])
    return min(all_cores())


def _allow(ids: Iterable[int], cores: set[int]) -> None:
    for each in ids:
        with suppress(OSError):
            if sys.platform == "linux":
                os.sched_setaffinity(each, cores)
