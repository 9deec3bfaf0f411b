"""The frontier of one process: recent rows in memory, all rows in the state.

A commit is a picture of one moment, so a crawl that is killed goes on from a consistent state.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable

from spider_base.errors import CrawlError
from spider_base.frontier.rows import BATCH, Limits, Opening, Settlement
from spider_base.frontier.schedule import NOTHING, Entry, Key, Schedule
from spider_base.output.results import Results
from spider_base.output.state import CrawlState, Row
from spider_base.urls import host_of
from spider_base.values import NO_LINKS, Assignment, Links, Mode, Progress, Task, Tier

MAX_ENTRIES = 100_000  # Rows in memory.


class LocalFrontier:
    resets = 0

    def __init__(
        self,
        state: CrawlState,
        results: Results,
        lock: threading.Lock,
        flush_stores: Callable[[], None] | None,
        limits: Limits,
    ) -> None:
        self.seed_moves: list[tuple[str, str]] = []
        self._state, self._lock, self._flush_stores = state, lock, flush_stores
        self._results = results
        self._schedule = Schedule(limits, self._read_waiting)
        self._entries: dict[str, Entry] = {}
        self._partial = False  # The state has rows that `_entries` lacks.
        self._dirty: dict[Entry, None] = {}
        self._improved: deque[Entry] = deque()
        self._number = self._done = self._waiting = self._failed = self._unwritten = 0
        self._moves_written = 0
        self._committing = threading.Lock()
        self._failure: BaseException | None = None

    def open(self, digest: str, run_time: str, seeds: Iterable[str], *, resume: bool) -> Opening:
        state = self._state
        away = state.note("away") or []
        if not (resume and state.note("unfinished") == digest):
            notes = {"unfinished": digest, "run_time": run_time, "moves": 0, "counts": [0, 0]}
            refreshes = state.begin(notes | {"seeded": False}, seeds)
            return Opening(Mode.REFRESH if refreshes else Mode.START, run_time, True, away)
        self._partial, self._number = True, state.last_number()
        while len(self.seed_moves) < state.note("moves"):
            self.seed_moves += map(tuple, state.note(f"moves from {len(self.seed_moves)}"))
        self._moves_written = len(self.seed_moves)
        self._done, self._failed = state.note("counts")
        for name, priority, count in state.waiting_hosts():
            self._schedule.add_unread(name, priority)
            self._waiting += count
        return Opening(Mode.RESUME, state.note("run_time"), not state.note("seeded"), away)

    def seeded(self) -> None:
        self._state.set_notes({"seeded": True})

    def claim(self, held: Collection[str]) -> Assignment | None:
        if not (entry := self._schedule.claim(held)):
            return None
        return Assignment(entry.task, entry.result if entry.task.round else None)

    def wake(self, host: str) -> None:
        self._schedule.line_up(self._schedule.host(host))

    def is_idle(self) -> bool:
        return self.due_in() == math.inf

    def free_host(self, task: Task, pause: float | None, interval: float | None = None) -> None:
        self._schedule.release(host_of(task.url), pause, interval)

    def settle(self, settlement: Settlement, offers: list[Task]) -> None:
        claimed, result, back, delay, refund = settlement
        entry = self._entries[claimed.url]
        task, entry.result = entry.task, result or entry.result  # It may have improved in flight.
        if refund:
            self._schedule.refund()
        if back:
            priority = min(task.priority, back.priority)
            entry.task = task._replace(
                attempt=back.attempt, round=back.round, repeats=back.repeats, priority=priority
            )
            self._schedule.add(entry, delay)
        elif task.wants_more_than(claimed):
            self._start_over(entry)
        else:
            entry.done, entry.busy, self._dirty[entry] = True, False, None
            self._waiting -= 1
            self._done += 1
            self._unwritten += 1
            self._failed += result is not None and result.is_broken_link
            if task is not claimed and task.improves_on(claimed):
                self._improved.append(entry)
        self.offer(offers)

    def offer(self, offers: list[Task]) -> None:
        if self._partial and (unknown := [o.url for o in offers if o.url not in self._entries]):
            for row in self._state.find(unknown):
                self._recall(row)
        for offer in offers:
            if entry := self._entries.get(offer.url):
                self._merge(entry, offer)
            else:
                self._number += 1
                entry = self._entries[offer.url] = Entry(self._number, offer, done=True)
                self._dirty[entry] = None
                if offer.tier != Tier.SKIPPED:
                    self._start_over(entry)

    def _merge(self, entry: Entry, offer: Task) -> None:
        old = entry.task
        if (new := old.merged(offer)) == old and not offer.revisit:
            return
        entry.task, self._dirty[entry] = new, None
        if not entry.done:
            if new.priority < old.priority and not entry.busy:
                self._schedule.add(entry)
        elif offer.revisit or (new.tier != Tier.SKIPPED and new.wants_more_than(old)):
            self._start_over(entry)
        elif new.tier != Tier.SKIPPED and new.improves_on(old):
            self._improved.append(entry)

    def _start_over(self, entry: Entry) -> None:
        self._waiting += entry.done
        entry.done, entry.result = False, None
        if _is_begun(entry.task):
            entry.task = entry.task._replace(attempt=0, round=0)
        self._schedule.add(entry)

    def _recall(self, row: Row) -> Entry:
        number, done, task = row
        return self._entries.setdefault(task.url, Entry(number, task, done))

    def _read_waiting(self, host: str, start: Key, count: int) -> tuple[list[Entry], Key]:
        rows = self._state.waiting(host, start, count)
        rest = (rows[-1][2].priority, rows[-1][0] + 1) if len(rows) == count else NOTHING
        return [self._recall(row) for row in rows], rest

    def improved(self) -> tuple[Task, Links] | None:
        if not self._improved:
            return None
        entry = self._improved[0]
        result = entry.result or self._results.get(entry.task.url)
        return entry.task, result.links if result else NO_LINKS

    def reoffered(self, task: Task) -> None:
        self._improved.popleft()

    def add_seed_move(self, target: str, source: str) -> None:
        self.seed_moves.append((target, source))

    def due_in(self) -> float:
        return self._schedule.due_in()

    def progress(self) -> Progress:
        return Progress(self._done, self._waiting, self._failed)

    def wants_commit(self) -> bool:
        full = self._unwritten >= BATCH
        self._unwritten = 0 if full else self._unwritten
        return full

    def commit(self) -> None:
        with self._committing:
            if self._failure:  # A later batch would count on the one that was lost.
                raise CrawlError(str(self._failure))
            with self._lock:
                batch, self._dirty, self._unwritten = self._dirty, {}, 0
                rows = [(entry.number, entry.done, entry.task) for entry in batch]
                written = [(entry, entry.result) for entry in batch if entry.done and entry.result]
                notes: dict[str, object] = {"counts": [self._done, self._failed]}
                if len(self.seed_moves) > self._moves_written:
                    notes[f"moves from {self._moves_written}"] = self.seed_moves[
                        self._moves_written :
                    ]
                    notes["moves"] = self._moves_written = len(self.seed_moves)
            if not rows and len(notes) == 1:
                return
            try:
                if self._flush_stores:
                    self._flush_stores()
                self._state.write(
                    rows, [(entry.number, result) for entry, result in written], notes
                )
            except BaseException as error:
                self._failure = error
                raise
            with self._lock:
                for entry, result in written:
                    if entry.result is result:
                        entry.result = None
                if len(self._entries) > MAX_ENTRIES:
                    self._forget()

    def _forget(self) -> None:
        self._entries = {
            url: entry
            for url, entry in self._entries.items()
            if entry.busy or entry in self._dirty or (not entry.done and _is_begun(entry.task))
        }
        self._schedule.forget(self._entries)
        self._partial = True

    def note_away(self, hosts: list[str]) -> None:
        self._state.set_notes({"away": hosts})

    def collect(self) -> None:
        self.commit()

    def close(self) -> None:
        """The state is closed by its owner."""


def _is_begun(task: Task) -> bool:
    """Attempts and rounds are kept in memory only."""
    return bool(task.attempt or task.repeats)
