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
from itertools import islice

from spider_base.config.settings import Config, Policy
from spider_base.errors import CrawlError
from spider_base.frontier.load import TICK, Load
from spider_base.frontier.local import LocalFrontier
from spider_base.frontier.offers import Offers
from spider_base.frontier.robots import Robots, RobotsTxt
from spider_base.frontier.rows import Frontier, Limits, Opening, Settlement
from spider_base.frontier.scope import Scope
from spider_base.output.results import Results
from spider_base.output.state import CrawlState
from spider_base.reasons import Reason
from spider_base.urls import host_of, origin_of, site_of
from spider_base.values import FIRST, Assignment, Attempt, Mode, Progress, Result, Role, Task, Tier

FIRST_BACK_OFF = 0.5
MAX_RETRY_AFTER = 120
_MOST_REFUSALS_AT_ONCE = 500  # So that the lock is never held for long.


def back_off(failures: int) -> float:
    return min(FIRST_BACK_OFF * 2.0 ** (failures - 1), 30)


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
        self._config, self._policy, self._scope = config, policy, scope
        self._state, self._results, self._start, self._report = state, results, start, report
        self._lock = threading.Lock()
        self._limits = limits = Limits(
            config.crawl_interval,
            frozenset(host_of(origin) for origin in config.seeds.folders),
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
        self._robots = Robots(obey=config.obey_robots, read=config.sitemaps, retries=config.retries)
        self._load = Load(config.thread_count)
        self._held: set[str] = set()  # Hosts whose robots.txt is being fetched.
        self._due: list[Assignment] = []  # Not started yet.
        self._finished: list[Result] = []  # Not reported yet.
        self._running = self._moves_reviewed = 0
        self._paused = self.is_sealed = self._resumes_one_site = False
        self.failure: BaseException | None = None
        self._wake, self._wake_time = threading.Event(), 0.0

    # Called by the main thread.

    def open(self, digest: str, *, resume: bool) -> Opening:
        run_time = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        opening = self._frontier.open(digest, run_time, resume=resume)
        if opening.mode is Mode.RESUME:
            self._resumes_one_site = len(set(map(site_of, self._config.seeds.urls))) == 1
        if opening.needs_seeds:
            self.add(self._config.seeds.urls, Role.PAGE | Role.SEED)
            self._frontier.seeded()
        return opening

    def add(self, urls: Iterable[str], role: int) -> None:
        """Add tasks at depth 0."""
        urls = iter(urls)
        priority = 0 if role & Role.PAGE else FIRST
        while offers := [self._scope.seed(url, role, priority) for url in islice(urls, 2000)]:
            with self._lock:
                self._frontier.offer(offers)
                self._offer_improved()
            self._frontier.commit()
        self._wake.set()

    def dispatch(self, patience: float) -> bool:
        """Start what is due, and wait for at most `patience`. False when the crawl is over."""
        with self._lock:
            self._wake.clear()
            self._load.observe(None)
            patience = patience if self._load.limit == self._load.most else min(patience, TICK)
            self._start_due()
            due_in = self._due_in()
            over = not self._running and due_in == math.inf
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
        return self._frontier.progress()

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

    def finish(self, task: Task, attempt: Attempt) -> Assignment | None:
        """Take in a request's result and links. Gives the calling thread its next task, if any."""
        with self._lock:
            if self.is_sealed:
                return None
            self._load.observe(attempt.result.elapsed)
            self._robots.observe(task.url, attempt)
            self._frontier.free_host(task, self._pause_after(task, attempt))
            self._settle(task, attempt)
            self._go_on()
            rest = self._take_rest()
        return self._after(*rest, keeps_one=True)

    def finish_robots(self, task: Task, attempt: Attempt, file: RobotsTxt) -> Assignment | None:
        """Take in an answer for robots.txt. The task that was waiting for it goes back."""
        with self._lock:
            if self.is_sealed:
                return None
            attempt = attempt._replace(retryable=self._is_retried(attempt))
            failures = self._robots.learn(task.url, attempt, file)
            if self._resumes_one_site:
                self._insist_on_the_site(task.url)
            pause = max(self._pause_after(task, attempt), back_off(failures) if failures else 0)
            self._frontier.free_host(task, pause, self._interval(task.url))
            self._frontier.settle(Settlement(task, back=task, refund=task.priority > FIRST), [])
            self._held.discard(host_of(task.url))
            self._go_on()
            rest = self._take_rest()
        return self._after(*rest, keeps_one=True)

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
        due, self._due, finished, self._finished = self._due, [], self._finished, []
        return due, finished, self._frontier.wants_commit()

    def _settle(self, task: Task, attempt: Attempt) -> None:
        result, again = attempt.result, None
        if attempt.again and task.repeats < self._policy.max_repeats:
            again = task._replace(repeats=task.repeats + 1, priority=FIRST)
        if self._is_retried(attempt) and task.attempt < self._config.retries:
            retry = task._replace(attempt=task.attempt + 1, priority=FIRST)
            self._frontier.settle(Settlement(task, back=retry, delay=back_off(retry.attempt)), [])
        elif again and attempt.discard:
            self._frontier.settle(Settlement(task, back=again), [])
        else:
            again = again and again._replace(attempt=0, round=task.round + 1)
            offers = self._offers.of_links(task, attempt.links, attempt.set_cookie)
            self._frontier.settle(Settlement(task, result, again), offers)
            self._finished += [] if again else [result]

    def _insist_on_the_site(self, url: str) -> None:
        """Resuming during an outage of the only site must not use up all the tasks that wait."""
        if reason := self._robots.outage(url):
            self._offers.catch_up()
            moved = (target for target, _ in self._offers.seed_moves)
            if origin_of(url) in map(origin_of, [*self._config.seeds.urls, *moved]):
                raise CrawlError(
                    f"cannot resume now, so try again later. {origin_of(url)}: {reason}"
                )

    def _is_retried(self, attempt: Attempt) -> bool:
        return attempt.retryable and attempt.retry_after <= MAX_RETRY_AFTER

    def _interval(self, url: str) -> float:
        return max(self._limits.interval_of(host_of(url)), self._robots.file(url).delay)

    def _pause_after(self, task: Task, attempt: Attempt) -> float:
        """The interval counts from when the request really left, which is later than its claim."""
        interval = self._interval(task.url)
        paced = interval and attempt.sent + interval - time.monotonic()
        return max(paced, attempt.retry_after if self._is_retried(attempt) else 0)

    def _go_on(self) -> None:
        """A thread is free again."""
        self._running -= 1
        self._start_due()
        if not self._running or time.monotonic() + self._due_in() < self._wake_time:
            self._wake.set()

    def _has_room(self) -> bool:
        return not self._paused and self._running < self._load.limit

    def _due_in(self) -> float:
        return self._frontier.due_in() if self._has_room() else math.inf

    def _start_due(self) -> None:
        """Hand a due task to each idle thread."""
        while self._has_room() and len(self._finished) < _MOST_REFUSALS_AT_ONCE:
            if work := self._frontier.claim(self._held):
                self._begin(work)
            elif not self._offer_improved():
                break
        self._offer_improved()

    def _begin(self, work: Assignment) -> None:
        task = work.task
        if robots_url := self._robots.next_url(task.url):
            self._held.add(host_of(task.url))
        else:
            if task.role & Role.SEED and self._config.sitemaps:
                named = self._robots.file(task.url).sitemaps
                self._frontier.offer(self._offers.of_sitemaps(task, named))
            if refusal := self._robots.refusal(task.url):
                self._finished.append(result := Result(task, refusal.outcome, refusal.reason))
                self._frontier.free_host(task, None)
                self._frontier.settle(Settlement(task, result, refund=task.priority > FIRST), [])
                return
        self._running += 1
        self._due.append(Assignment(task, work.earlier, self._interval(task.url), robots_url))

    def _offer_improved(self) -> bool:
        """Offer the links of finished pages that were found by a better way. True if any was."""
        found = False
        while improved := self._frontier.improved():
            self._frontier.offer(self._offers.of_links(*improved))
            self._frontier.reoffered(improved[0])
            found = True
        return found
