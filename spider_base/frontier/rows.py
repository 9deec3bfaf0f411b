"""What the URL table needs from the place that keeps its rows: SQLite here, or Redis.

The table holds all the policy. A frontier only keeps tasks, merges them and hands them out.
"""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from spider_base.values import Assignment, Links, Mode, Progress, Result, Task


class Limits(NamedTuple):
    interval: float
    unpaced: frozenset[str]  # The hosts of folder seeds.
    host_threads: int
    pages: float

    def interval_of(self, host: str) -> float:
        return 0 if host in self.unpaced else self.interval


class Opening(NamedTuple):
    mode: Mode
    run_time: str  # When the crawl began; it names the folder in history/.
    needs_seeds: bool


class Release(NamedTuple):
    """The end of a turn."""

    task: Task  # As it was claimed.
    result: Result | None = None
    back: Task | None = None  # The task goes back as this, after `delay`.
    delay: float = 0
    pause: float = 0  # The host's next request waits at least this long.
    interval: float | None = None  # The host's new interval.
    asked: bool = True  # A request was sent.
    refund: bool = False  # The task gives its share of max_pages back.


class Frontier(Protocol):
    """From `claim` to `due_in`, and `wants_commit`, are called under the table's lock."""

    # Seeds' redirects, as (target, source). They widen the scope, and only ever grow.
    moves: list[tuple[str, str]]
    # Rises when offers that were made may have been lost, so that they are made again.
    losses: int

    def open(self, digest: str, run_time: str, *, resume: bool) -> Opening: ...

    def seeded(self) -> None:
        """All seeds are in, so from now on an empty frontier means the end."""

    def claim(self, held: Collection[str]) -> Assignment | None:
        """A task that may start now, on a host that is not held."""

    def update(self, offers: list[Task], release: Release | None = None) -> None:
        """End a turn and merge offers, both or neither.

        A URL keeps its best rank, its lowest priority and all its roles. It waits again if
        its tier improves, or if the offer's `attempt` is -1. Otherwise, one that is done and
        improves becomes stale.
        """

    def stale(self) -> tuple[Task, Links] | None:
        """A done task whose links must be offered again. `refreshed` says that they were."""

    def refreshed(self, task: Task) -> None: ...

    def add_move(self, target: str, source: str) -> None: ...

    def due_in(self) -> float:
        """Seconds until `claim` is worth a try; infinite when the crawl has nothing more."""

    def progress(self) -> Progress: ...

    def wants_commit(self) -> bool: ...

    def commit(self) -> None:
        """Make the work so far durable."""

    def collect(self) -> None:
        """Bring the state up to date with the whole crawl."""

    def close(self) -> None: ...
