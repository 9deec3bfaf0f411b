"""How many tasks to have in flight: `thread_count`, but fewer while the CPU is the limit.

Against a folder or a server next door, more threads than cores only take turns at the GIL, which
costs a fifth of the time. This holds up no thread: the table just starts fewer tasks.
"""

import math
import time

from spider_base.processes import CORES

TICK = 0.02
_QUICK = 0.003  # A response this quick needs no other request to hide its latency.
_BUSY = 0.9  # Of one core.


class Load:
    def __init__(self, thread_count: int, when_busy: int | None = None) -> None:
        self._when_busy = min(thread_count, when_busy or CORES + 1)
        self.limit = self.most = thread_count
        self._wall, self._cpu, self._quickest = time.monotonic(), time.process_time(), math.inf

    def observe(self, elapsed: float | None) -> None:
        """Take in a response's time, and at each tick set the limit anew."""
        self._quickest = min(self._quickest, elapsed or math.inf)
        if (now := time.monotonic()) >= self._wall + TICK:
            cpu = time.process_time()
            is_bound = self._quickest < _QUICK and cpu - self._cpu > _BUSY * (now - self._wall)
            self.limit = self._when_busy if is_bound else self.most
            self._wall, self._cpu, self._quickest = now, cpu, math.inf
