"""How many tasks to have in flight: `thread_count`, but fewer while the CPU is the limit.

Against a folder or a server next door, more threads than cores only take turns at the GIL, which
costs a fifth of the time. This holds up no thread: the table just starts fewer tasks.
"""

import math
import os
import time

TICK = 0.02
_QUICK = 0.003  # A response this quick needs no other request to hide its latency.
_BUSY = 0.9  # Of one core.
CORES = min(os.cpu_count() or 1, 4)  # The GIL lets no more be used.


class Load:
    def __init__(self, thread_count: int) -> None:
        self.limit = self.most = thread_count
        self._wall, self._cpu, self._quickest = time.monotonic(), time.process_time(), math.inf

    def observe(self, elapsed: float | None) -> None:
        """Take in a response's time, and at each tick set the limit anew."""
        self._quickest = min(self._quickest, elapsed or math.inf)
        if (now := time.monotonic()) >= self._wall + TICK:
            cpu = time.process_time()
            is_bound = self._quickest < _QUICK and cpu - self._cpu > _BUSY * (now - self._wall)
            self.limit = min(self.most, CORES + 1) if is_bound else self.most
            self._wall, self._cpu, self._quickest = now, cpu, math.inf
