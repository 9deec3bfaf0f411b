"""Which task may start now, in one process. The host waits, never a thread.

Memory stays flat: all that the state has can be forgotten here, and is read back when needed.
"""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from heapq import heappop, heappush

from spider_base.frontier.rows import Limits
from spider_base.urls import host_of
from spider_base.values import FIRST, Result, Task

Key = tuple[float, int]  # Priority, then the order of discovery.
NOTHING: Key = (math.inf, 0)


@dataclass(slots=True, eq=False)
class Entry:
    """A URL's row while it is in memory."""

    number: int
    task: Task
    done: bool = False
    busy: bool = False  # In flight, or waiting for a retry.
    result: Result | None = None  # Until the state has it.


@dataclass(slots=True, eq=False)
class Host:
    name: str
    number: int
    interval: float
    queue: list[tuple[float, int, int, Entry]] = field(default_factory=list)
    unread: Key = NOTHING  # From here on, waiting tasks may be in the state alone.
    next_start: float = 0
    in_flight: int = 0
    ticket: int = 0  # Which of its places in the heaps is the current one; 0 for none.

    @property
    def priority(self) -> float:
        return min(self.queue[0][0], self.unread[0]) if self.queue else self.unread[0]


class Schedule:
    """Not thread-safe: the table calls it under its lock."""

    def __init__(
        self,
        limits: Limits,
        read: Callable[[str, Key, int], tuple[list[Entry], Key]],
    ) -> None:
        self.budget = limits.pages  # Pages that may still start.
        self._limits, self._read = limits, read
        self._hosts: dict[str, Host] = {}
        self._due: list[tuple[int, float, int, int, Host]] = []
        self._resting: list[tuple[float, int, Host]] = []
        self._retries: list[tuple[float, int, Entry]] = []
        self._over_budget: set[Host] = set()
        self._tickets = 0

    def host(self, name: str) -> Host:
        host = self._hosts.get(name)
        if host is None:
            host = self._hosts[name] = Host(name, len(self._hosts), self._limits.interval_of(name))
        return host

    def add_unread(self, name: str, priority: float) -> None:
        """A host whose waiting tasks are all in the crawl state."""
        host = self.host(name)
        host.unread = priority, 0
        self.line_up(host)

    def add(self, entry: Entry, delay: float = 0) -> None:
        """Queue a waiting entry, or move it up after its priority has improved."""
        host = self.host(host_of(entry.task.url))
        self._tickets += 1
        entry.busy = delay > 0
        if entry.busy:
            heappush(self._retries, (time.monotonic() + delay, self._tickets, entry))
            return
        priority = entry.task.priority
        improves = priority < host.priority
        heappush(host.queue, (priority, entry.number, self._tickets, entry))
        if improves:
            self.line_up(host)

    def line_up(self, host: Host) -> None:
        """Give the host its place after any change. Its earlier places become void."""
        self._tickets += 1
        host.ticket = self._tickets
        priority = host.priority
        if priority == math.inf or host.in_flight >= self._limits.host_threads:
            return
        if self.budget <= 0 and priority > FIRST:
            self._over_budget.add(host)
        elif host.next_start and host.next_start > time.monotonic():
            heappush(self._resting, (host.next_start, host.ticket, host))
        else:
            heappush(self._due, (host.in_flight, priority, host.number, host.ticket, host))
            if len(self._due) > 4 * len(self._hosts) + 100:
                self._due = sorted(place for place in self._due if place[3] == place[4].ticket)

    def claim(self, held: Collection[str]) -> Entry | None:
        """The best task of the due host with the fewest requests in flight."""
        now = time.monotonic()
        while self._retries and self._retries[0][0] <= now:
            self.add(heappop(self._retries)[2])
        while self._resting and self._resting[0][0] <= now:
            _, ticket, host = heappop(self._resting)
            if ticket == host.ticket:
                self.line_up(host)
        while self._due:
            *_, ticket, host = heappop(self._due)
            if ticket != host.ticket or host.name in held:
                continue
            entry = self._first(host)
            if entry and (self.budget > 0 or entry.task.priority <= FIRST):
                heappop(host.queue)
                entry.busy = True
                self.budget -= entry.task.priority > FIRST
                host.in_flight += 1
                host.next_start = now + host.interval if host.interval else 0
                self.line_up(host)
                return entry
            self.line_up(host)
        return None

    def _first(self, host: Host) -> Entry | None:
        while True:
            if host.unread < (host.queue[0][:2] if host.queue else NOTHING):
                self._refill(host)
            elif not host.queue:
                return None
            else:
                priority, _, _, entry = host.queue[0]
                if not (entry.done or entry.busy) and entry.task.priority == priority:
                    return entry
                heappop(host.queue)

    def _refill(self, host: Host) -> None:
        count = max(4, min(1000, 20_000 // len(self._hosts)))
        entries, host.unread = self._read(host.name, host.unread, count)
        for entry in entries:
            self._tickets += 1
            heappush(host.queue, (entry.task.priority, entry.number, self._tickets, entry))

    def release(self, name: str, pause: float | None, interval: float | None) -> None:
        """A claim is over. One for which nothing was sent gives its pause back."""
        host = self.host(name)
        host.in_flight -= 1
        host.interval = host.interval if interval is None else interval
        if pause is None:
            host.next_start = 0
        elif pause > 0:
            host.next_start = max(host.next_start, time.monotonic() + pause)
        self.line_up(host)

    def refund(self) -> None:
        self.budget += 1
        while self._over_budget:
            self.line_up(self._over_budget.pop())

    def due_in(self) -> float:
        """Seconds until something may start; infinite if nothing will."""
        while self._resting and (
            self._resting[0][1] != (host := self._resting[0][2]).ticket
            or (self.budget <= 0 and host.priority > FIRST)
        ):
            _, ticket, host = heappop(self._resting)
            if ticket == host.ticket:
                self.line_up(host)
        times = [heap[0][0] for heap in (self._resting, self._retries) if heap]
        return 0 if self._due else min(times, default=math.inf) - time.monotonic()

    def forget(self, kept: Collection[str]) -> None:
        """Drop the queued entries of all other URLs: the state has them."""
        for host in self._hosts.values():
            if host.queue:
                host.unread = min(host.unread, host.queue[0][:2])
                host.queue = sorted(place for place in host.queue if place[3].task.url in kept)
