"""The locked URL table: what is known, at what depth, and what is due now.

Each URL is fetched once, at the depth of its shortest path, whatever the threads' timing: when a
finished page turns out to be shallower, its stored links are offered again. Only a URL of which
more is wanted than before, or one that a cookie sends back, is asked for twice. A crawl thread
visits the lock once for each page. The rows are kept by a frontier, in SQLite or in Redis.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable
from itertools import chain, islice

from spider_base.config.settings import Config, Policy
from spider_base.fetch import open_files
from spider_base.fetch.walls import Notices
from spider_base.frontier.health import Rules, State
from spider_base.frontier.hosts import Hosts
from spider_base.frontier.local import LocalFrontier
from spider_base.frontier.offers import Offers
from spider_base.frontier.robots import Robots, RobotsTxt
from spider_base.frontier.rows import Frontier, Limits, Opening, Settlement
from spider_base.frontier.scope import Scope
from spider_base.frontier.settling import Settler
from spider_base.output.results import Results
from spider_base.output.state import CrawlState
from spider_base.reasons import Reason
from spider_base.urls import host_of, origin_of
from spider_base.values import (
    FIRST,
    Assignment,
    Attempt,
    Change,
    Kind,
    Mode,
    Progress,
    Result,
    Role,
    Sign,
    Task,
    Tier,
    Wait,
)

_MOST_REFUSALS_AT_ONCE = 500  # So that the lock is never held for long.


class UrlTable:
    """`start` is given each task that may begin, and `report` each final result."""

    def __init__(
        self,
        config: Config,
        policy: Policy,
        scope: Scope,
        state: CrawlState,
        results: Results,
        *,
        flush_stores: Callable[[], None] | None,
        start: Callable[[Assignment], None],
        report: Callable[[Result], object],
    ) -> None:
        self._config, self._scope = config, scope
        self._state, self._results, self._start, self._report = state, results, start, report
        self._lock = threading.Lock()
        self._limits = limits = Limits(
            config.crawl_interval,
            frozenset(map(host_of, config.seeds.folders)),
            config.host_threads or 2**30,
            config.max_pages or math.inf,
        )
        self._frontier: Frontier
        if config.url_table:
            from spider_base.frontier.shared import RedisFrontier

            self._frontier = RedisFrontier(
                config.url_table, state, self._lock, flush_stores, limits
            )
        else:
            self._frontier = LocalFrontier(state, results, self._lock, flush_stores, limits)
        self._offers = Offers(config, scope, self._frontier)
        self._robots = Robots(config, policy)
        rules = Rules(config.retries, config.max_wait, config.crawl_timeout, config.crawl_interval)
        self._hosts = Hosts(
            rules, self._frontier.wake, self._seeds, results.earlier, config.seeds.leaves_base
        )
        parts = self._frontier, self._offers, self._robots, self._hosts, results
        self._settler = Settler(config, policy, *parts)
        self.notices = Notices()
        self._threads = min(config.thread_count, open_files.most_threads())
        self._most_running: float = self._threads
        self._running: dict[int, Assignment] = {}  # By id.
        self._due: list[Assignment] = []  # Not started yet.
        self._moves_reviewed = 0
        self._paused = self.is_sealed = False
        self._waits: tuple[Wait, ...] = ()
        self.failure: BaseException | None = None
        self._wake, self._wake_time = threading.Event(), 0.0

    # Called by the main thread.

    def open(self, digest: str, *, resume: bool) -> Opening:
        run_time = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        opening = self._frontier.open(digest, run_time, self._config.seeds.urls, resume=resume)
        self._hosts.recall(opening.away, has_worked=opening.mode is not Mode.START)
        if opening.mode is Mode.RESUME:
            self.notices.known.update(self._state.note("notices") or ())
        if opening.needs_seeds:
            self.add(self._config.seeds.urls, Role.PAGE | Role.SEED)
            self._frontier.seeded()
        return opening

    def add(self, urls: Iterable[str], role: int, depth: int = 0) -> None:
        urls = iter(urls)
        priority = 0 if role & Role.PAGE else FIRST
        while offers := [
            self._scope.seed(url, role, priority, depth) for url in islice(urls, 2000)
        ]:
            with self._lock:
                self._frontier.offer(offers)
                self._offer_improved()
            self._frontier.commit()
        self._wake.set()

    def dispatch(self, patience: float, most_tasks: float = math.inf) -> bool:
        """Start what is due, and wait for at most `patience`. False when the crawl is over."""
        with self._lock:
            self._wake.clear()
            self._most_running = min(self._threads, most_tasks)
            self._start_due()
            if self._is_rest_done():
                self._wind_up()
            due_in = self._due_in()
            over = self._is_over()
            self._waits = self._hosts.waits(time.monotonic())
            self._wake_time = time.monotonic() + min(due_in, patience)
            rest = self._take_rest()
        self._after(*rest)
        if over:
            return not self.is_sealed and self._review_scope()
        self._wake.wait(min(due_in, patience))
        return True

    def commit(self) -> None:
        self._frontier.commit()

    def progress(self) -> Progress:
        return self._frontier.progress()._replace(waits=self._waits)

    def sitemaps_of(self, url: str) -> tuple[str, ...]:
        with self._lock:
            return self._robots.file(url).sitemaps

    def missing(self) -> tuple[Wait, ...]:
        """The hosts whose trouble has left work undone. The next run is told of them."""
        self._frontier.note_away(self._hosts.to_remember())
        self._state.set_notes({"notices": list(self.notices.known)})
        return self._hosts.waits(time.monotonic())

    def pause(self) -> None:
        """Start nothing more. Safe to call from a signal handler."""
        self._paused = True

    def seal(self, failure: BaseException | None = None) -> None:
        """Take no more results: tasks in flight stay waiting for the next run."""
        with self._lock:
            self._paused = self.is_sealed = True
            self.failure = self.failure or failure

    def collect(self) -> None:
        self._frontier.collect()

    def mark_finished(self) -> None:
        """The reports are written too, so the next run begins a new crawl."""
        self._state.set_notes({"unfinished": None})

    def close(self) -> None:
        self._frontier.close()

    def _review_scope(self) -> bool:
        """After a seed moved, links that other seeds' pages had to its new place are in scope."""
        with self._lock:
            self._offers.catch_up()
        if len(self._offers.seed_moves) == self._moves_reviewed:
            return False
        self._moves_reviewed = len(self._offers.seed_moves)
        self.collect()
        sources = {
            each.referrer
            for each in self._results.where()
            if each.task.tier in (Tier.OUTSIDE, Tier.STATUS) or each.cause is Reason.OUT_OF_SCOPE
            if each.referrer and self._scope.contains(each.url)
        }
        for source in filter(None, map(self._results.get, sources)):
            with self._lock:
                self._frontier.offer(self._offers.of_links(source.task, source.links))
                self._offer_improved()
        return True

    # Called by crawl threads.

    def finish(
        self, work: Assignment, attempt: Attempt, robots: RobotsTxt | None = None
    ) -> Assignment | None:
        """Take in a request's result and links. Gives the calling thread its next task, if any."""
        with self._lock:
            if self.is_sealed or not self._running.pop(id(work), None):
                return None
            if robots:
                attempt = self._robots.learn(work.task, attempt, robots)
            elif self.notices.known:
                attempt = self._mind_notices(attempt)
            ruling = self._hosts.observe(attempt, time.monotonic(), is_witness=work.is_witness)
            if not work.is_witness:
                self._free_host(work.task, attempt)
            self._settler.apply(ruling)
            self._start_due()
            if not self._running or time.monotonic() + self._due_in() < self._wake_time:
                self._wake.set()
            rest = self._take_rest()
        return self._after(*rest, keeps_one=True)

    # Called for requests that a plug-in makes on a page's behalf. They are no rows.

    def admit(self, source: Task, url: str) -> Task:
        return self._scope.admit(source._replace(depth=0, hops=0), Kind.EMBED, url)

    def robots_work(self, task: Task) -> Assignment | None:
        with self._lock:
            url = self._robots.next_url(task.url)
            return Assignment(task, None, self._interval(task), url) if url else None

    def learn_robots(self, task: Task, attempt: Attempt, robots: RobotsTxt) -> None:
        with self._lock:
            if (result := self._robots.learn(task, attempt, robots).result).reason:
                self._robots.give_up(result)

    def terms_for(self, task: Task) -> tuple[float, str | None]:
        """Its host's interval, and why it may not be asked for."""
        with self._lock:
            refusal = self._robots.refusal(task)
            return self._interval(task), task.refusal or (refusal.reason if refusal else None)

    def _after(
        self, due: list[Assignment], finished: list[Result], commit: bool, keeps_one: bool = False
    ) -> Assignment | None:
        """The slow parts, which need no lock. A task that is kept spares waking another thread."""
        kept = due.pop(0) if keeps_one and due and not commit else None
        for work in due:
            self._start(work)
        for result in finished:
            self._report(result)
        if commit:
            self._frontier.commit()
        return kept

    # Under the lock.

    def _take_rest(self) -> tuple[list[Assignment], list[Result], bool]:
        due, self._due = self._due, []
        finished, self._settler.finished = self._settler.finished, []
        return due, finished, self._frontier.wants_commit()

    def _mind_notices(self, attempt: Attempt) -> Attempt:
        """Pages that took a notice for their new body, before it was known, are asked for again."""
        self._frontier.offer(self.notices.take_spoilt())
        is_spoilt = attempt.result.sha256 in self.notices.known
        if is_spoilt and attempt.result.change != Change.UNCHANGED:
            return attempt._replace(sign=Sign.NONE, is_postponed=True)
        return attempt

    def _free_host(self, task: Task, attempt: Attempt) -> None:
        """The interval counts from when the request really left, which is later than its claim."""
        interval, health = self._interval(task), self._hosts.of(task)
        pause = interval and attempt.sent + interval - time.monotonic()
        if health.is_patient and health.state is State.TROUBLE:  # Other workers must wait too.
            pause = max(pause, min(attempt.retry_after, health.next_start - time.monotonic()))
        self._frontier.free_host(task, max(pause, 0), interval)

    def _interval(self, task: Task) -> float:
        given = self._limits.interval_of(host_of(task.url))
        return max(given, self._robots.file(task.url).delay, self._hosts.of(task).interval)

    def _has_room(self) -> bool:
        return not self._paused and len(self._running) < self._most_running

    def _due_in(self) -> float:
        if not self._has_room():
            return math.inf
        return min(self._frontier.due_in(), self._hosts.due_in(time.monotonic()))

    def _start_due(self) -> None:
        """Hand a due task to each idle thread."""
        hosts = self._hosts
        hosts.tick(time.monotonic())
        while self._has_room() and len(self._settler.finished) < _MOST_REFUSALS_AT_ONCE:
            if hosts.witnesses:
                self._run(Assignment(hosts.witnesses.popitem()[1], is_witness=True))
            elif work := self._frontier.claim(hosts.held):
                self._begin(work)
            elif not self._offer_improved():
                break
        self._offer_improved()

    def _begin(self, work: Assignment) -> None:
        task, refusal = work.task, None
        if down := self._hosts.down and self._hosts.down.get(origin_of(task.url)):
            refusal = Result(task, down.outcome, down.reason, down.status)
        elif robots_url := self._robots.next_url(task.url):
            work = work._replace(robots_url=robots_url)
        else:
            if task.role & Role.SEED and self._config.sitemaps:
                named = self._robots.file(task.url).sitemaps
                self._frontier.offer(self._offers.of_sitemaps(task, named))
            refusal = self._robots.refusal(task)
        if refusal:
            self._frontier.free_host(task, None)
            self._settler.refuse(refusal)
        else:
            self._run(work)

    def _run(self, work: Assignment) -> None:
        work = Assignment(work.task, work.earlier, self._interval(work.task), *work[3:])
        now, alone = time.monotonic(), bool(work.robots_url)
        self._hosts.start(work.task, now, is_witness=work.is_witness, alone=alone)
        self._running[id(work)] = work
        self._due.append(work)

    def _is_rest_done(self) -> bool:
        """Whether only hosts in trouble, or failures in doubt, are left."""
        if self._paused or not self._hosts.unsettled or not self._frontier.is_idle():
            return False
        return all(self._hosts.of(w.task).state is not State.WELL for w in self._running.values())

    def _wind_up(self) -> None:
        for ruling in self._hosts.wind_up(time.monotonic()):
            self._settler.apply(ruling)
        for key, work in list(self._running.items()):  # A probe that stalls is not waited for.
            if not self._hosts.is_waiting_for(work.task, is_witness=work.is_witness):
                del self._running[key]
                if not work.is_witness:
                    self._frontier.free_host(work.task, None)
                    self._frontier.settle(Settlement(work.task, back=work.task), [])
        self._start_due()

    def _is_over(self) -> bool:
        frontier, hosts = self._frontier, self._hosts
        if self._running or self._paused:
            return not self._running
        if frontier.due_in() == math.inf and not frontier.progress().waiting:
            return True
        is_stuck = frontier.due_in() == math.inf or (bool(hosts.away) and frontier.is_idle())
        return is_stuck and not hosts.unsettled

    def _seeds(self) -> Iterable[str]:
        """With the places that they have moved to, and without what robots.txt forbids."""
        urls = chain((target for target, _ in self._frontier.seed_moves), self._config.seeds.urls)
        return (url for url in urls if not self._robots.refusal(Task(url)))

    def _offer_improved(self) -> bool:
        """Offer the links of finished pages that were found by a better way. True if any was."""
        found = False
        while improved := self._frontier.improved():
            self._frontier.offer(self._offers.of_links(*improved))
            self._frontier.reoffered(improved[0])
            found = True
        return found
