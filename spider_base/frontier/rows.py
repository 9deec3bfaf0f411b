"""What the URL table needs from the place that keeps its rows: SQLite here, or Redis.

The table holds the policy. A frontier only keeps tasks, merges them and hands them out.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

from spider_base.values import Assignment, Links, Mode, Progress, Result, Task

BATCH = 40  # Results in one commit.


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
    away: list[str]  # What the last run gave to `note_away`.


class Settlement(NamedTuple):
    """What becomes of a claimed task."""

    task: Task  # As it was claimed.
    result: Result | None = None
    back: Task | None = None  # It waits again, with these counts and priority, after `delay`.
    delay: float = 0
    refund: bool = False  # It gives its share of max_pages back.


class Frontier(Protocol):
    """From `claim` to `wants_commit`, the methods are called under the table's lock.

    Each task that is claimed is followed by `free_host`, and then by `settle`.
    """

    # Seeds' redirects, as (target, source). They widen the scope, and only ever grow.
    seed_moves: list[tuple[str, str]]
    # Rises when offers that were made may have been lost, so that they are made again.
    resets: int

    def open(
        self, digest: str, run_time: str, seeds: Iterable[str], *, resume: bool
    ) -> Opening: ...

    def seeded(self) -> None:
        """All seeds are in, so from now on an empty frontier means the end."""

    def claim(self, held: Collection[str]) -> Assignment | None:
        """A task that may start now, on a host that is not held."""

    def wake(self, host: str) -> None:
        """The host is held no longer."""

    def is_idle(self) -> bool:
        """Whether all tasks that wait and may start in this run are on held hosts."""

    def free_host(self, task: Task, pause: float | None, interval: float | None = None) -> None:
        """The request is over, and the host's next waits for `pause`. None: nothing was sent."""

    def settle(self, settlement: Settlement, offers: list[Task]) -> None:
        """End a claim and merge its offers: both, or neither if the claim has expired."""

    def offer(self, offers: list[Task]) -> None:
        """Merge tasks into the rows, by the rule of `Task.merged`.

        One that is done waits again if more is wanted of it, or if the offer is a `revisit`.
        """

    def improved(self) -> tuple[Task, Links] | None:
        """A done task that was found by a better way, so that its links are offered again."""

    def reoffered(self, task: Task) -> None: ...

    def add_seed_move(self, target: str, source: str) -> None: ...

    def due_in(self) -> float:
        """Seconds until `claim` is worth a try; infinite when the crawl has nothing more."""

    def progress(self) -> Progress: ...

    def wants_commit(self) -> bool:
        """True for one caller in each batch."""

    def commit(self) -> None:
        """Flush the stores, and then make the work so far durable."""

    def note_away(self, hosts: list[str]) -> None: ...

    def collect(self) -> None:
        """Bring the crawl state up to date with the whole crawl."""

    def close(self) -> None: ...
