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
from spider_base.frontier.local import LocalFrontier
from spider_base.frontier.robots import Robots, RobotsTxt
from spider_base.frontier.rows import Frontier, Limits, Opening, Release
from spider_base.frontier.scope import Scope, step
from spider_base.output.results import Results
from spider_base.output.state import CrawlState
from spider_base.reasons import Reason
from spider_base.urls import host_of, origin_of, site_of
from spider_base.values import (
    FIRST,
    Assignment,
    Attempt,
    Kind,
    Links,
    Progress,
    Result,
    Role,
    Task,
    Tier,
)

FIRST_BACK_OFF = 0.5
MAX_RETRY_AFTER = 120
MAX_REMEMBERED = 100_000
_FAR = (math.inf, 0, 0)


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
        self._config, self._scope, self._state = config, scope, state
        self._policy, self._results = policy, results
        self.failure: BaseException | None = None
        self._start, self._report = start, report
        self._lock = threading.Lock()
        self._robots = Robots(obey=config.obey_robots, read=config.sitemaps, retries=config.retries)
        self._running = 0
        self._held: set[str] = set()  # Hosts whose robots.txt is being fetched.
        self._mapped: set[str] = set()  # Origins whose sitemaps were offered.
        self._offered: dict[str, dict[str, tuple[float, int, float]]] = {kind: {} for kind in Kind}
        self._moves: set[tuple[str, str]] = set()  # Seeds' redirects, as (target, source).
        self._moves_read = self._moves_reviewed = self._losses = 0
        self._resumes_one_site = False
        self._paused = self.is_sealed = False
        self._wake, self._wake_time = threading.Event(), 0.0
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
                config.url_table, state, flush_stores or (lambda: None), limits
            )
        else:
            self._frontier = LocalFrontier(
                state, results, self._lock, flush_stores or (lambda: None), limits
            )

    # Called by the main thread.

    def open(self, digest: str, *, resume: bool) -> Opening:
        run_time = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        opening = self._frontier.open(digest, run_time, resume=resume)
        if opening.mode == "resume":
            self._resumes_one_site = len(set(map(site_of, self._config.seeds.urls))) == 1
        if opening.needs_seeds:
            self.add(self._config.seeds.urls)
            self._frontier.seeded()
        return opening

    def add(self, urls: Iterable[str], role: int = Role.PAGE | Role.SEED) -> None:
        """Add tasks at depth 0."""
        urls = iter(urls)
        priority = 0 if role & Role.PAGE else FIRST
        while offers := [self._scope.seed(url, role, priority) for url in islice(urls, 2000)]:
            with self._lock:
                self._update(offers)
            self._frontier.commit()
        self._wake.set()

    def dispatch(self, patience: float) -> bool:
        """Start what is due, and wait for at most `patience`. False when the crawl is over."""
        with self._lock:
            self._wake.clear()
            refused = self._start_due()
            due_in = self._due_in()
            over = not self._running and due_in == math.inf
            self._wake_time = time.monotonic() + min(due_in, patience)
        self._after(refused, commit=bool(refused))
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
            self._catch_up()
        if self._moves_read == self._moves_reviewed:
            return False
        self._moves_reviewed = self._moves_read
        self.collect()
        outside = (
            each
            for each in self._results.where()
            if each.task.tier in (Tier.OUTSIDE, Tier.STATUS) or each.cause is Reason.OUT_OF_SCOPE
        )
        sources = {each.referrer for each in outside if self._scope.contains(each.url)}
        for source in filter(None, map(self._results.get, filter(None, sources))):
            with self._lock:
                self._update(self._offers(source.task, source.links))
        return True

    # Called by crawl threads.

    def finish(self, task: Task, attempt: Attempt) -> None:
        """Take in a request's result and links, and start whatever is due now."""
        result = attempt.result
        with self._lock:
            if self.is_sealed:
                return
            self._robots.observe(task.url, attempt)
            release = Release(task, result, pause=self._pause(task, attempt))
            offers, again = [], None
            if attempt.again and task.repeats < self._policy.max_repeats:
                again = task._replace(repeats=task.repeats + 1, priority=FIRST)
            if self._is_retried(attempt) and task.attempt < self._config.retries:
                retry = task._replace(attempt=task.attempt + 1, priority=FIRST)
                release = release._replace(result=None, back=retry, delay=back_off(retry.attempt))
            elif attempt.discard and again:
                release = release._replace(result=None, back=again)
            else:
                offers = self._offers(task, attempt.links, attempt)
                if again:
                    release = release._replace(back=again._replace(attempt=0, round=task.round + 1))
            finished, commit = self._end_turn(offers, release)
        self._after(finished if release.back else [result, *finished], commit=commit)

    def finish_robots(self, task: Task, attempt: Attempt, file: RobotsTxt) -> None:
        """Take in an answer for robots.txt. The task that was waiting for it goes back."""
        with self._lock:
            if self.is_sealed:
                return
            attempt = attempt._replace(retryable=self._is_retried(attempt))
            failures = self._robots.learn(task.url, attempt, file)
            if self._resumes_one_site:
                self._insist_on_the_site(task.url)
            host, delay = host_of(task.url), self._robots.file(task.url).delay
            release = Release(
                task,
                back=task,
                pause=max(self._pause(task, attempt), back_off(failures) if failures else 0),
                interval=delay if delay > self._limits.interval_of(host) else None,
                refund=task.priority > FIRST,
            )
            self._held.discard(host)
            finished, commit = self._end_turn([], release)
        self._after(finished, commit=commit)

    def _after(self, results: list[Result], *, commit: bool) -> None:
        """The slow parts, which need no lock."""
        for result in results:
            self._report(result)
        if commit:
            self._frontier.commit()

    # Under the lock.

    def _insist_on_the_site(self, url: str) -> None:
        """Resuming during an outage of the only site must not use up all the tasks that wait."""
        if reason := self._robots.outage(url):
            self._catch_up()
            seeds = self._config.seeds.urls
            origins = set(map(origin_of, [*seeds, *(target for target, _ in self._moves)]))
            if origin_of(url) in origins:
                raise CrawlError(
                    f"cannot resume now, so try again later. {origin_of(url)}: {reason}"
                )

    def _is_retried(self, attempt: Attempt) -> bool:
        return attempt.retryable and attempt.retry_after <= MAX_RETRY_AFTER

    def _interval(self, url: str) -> float:
        return max(self._limits.interval_of(host_of(url)), self._robots.file(url).delay)

    def _pause(self, task: Task, attempt: Attempt) -> float:
        """The interval counts from when the request really left, which is later than its turn."""
        interval = self._interval(task.url)
        paced = interval and attempt.sent + interval - time.monotonic()
        return max(paced, attempt.retry_after if self._is_retried(attempt) else 0)

    def _end_turn(self, offers: list[Task], release: Release) -> tuple[list[Result], bool]:
        self._running -= 1
        self._update(offers, release)
        refused = self._start_due()
        if not self._running or time.monotonic() + self._due_in() < self._wake_time:
            self._wake.set()
        return refused, self._frontier.wants_commit()

    def _due_in(self) -> float:
        idle = not self._paused and self._running < self._config.thread_count
        return self._frontier.due_in() if idle else math.inf

    def _start_due(self) -> list[Result]:
        """Hand a due task to each idle thread. Gives the results of those that may not be asked."""
        refused: list[Result] = []
        while not self._paused and self._running < self._config.thread_count and len(refused) < 500:
            turn = self._frontier.claim(self._held)
            if turn is None:
                if not self._frontier.stale():
                    break
                self._offer_stale()  # A worker died before it had done this.
                continue
            task = turn.task
            turn = turn._replace(interval=self._interval(task.url))
            if robots_url := self._robots.next_url(task.url):
                self._held.add(host_of(task.url))
                turn = turn._replace(robots_url=robots_url)
            else:
                if task.role & Role.SEED and self._config.sitemaps:
                    self._offer_sitemaps(task)
                if refusal := self._robots.refusal(task.url):
                    refused.append(result := Result(task, refusal.outcome, refusal.reason))
                    self._update(
                        [], Release(task, result, asked=False, refund=task.priority > FIRST)
                    )
                    continue
            self._running += 1
            self._start(turn)
        return refused

    def _offer_sitemaps(self, seed: Task) -> None:
        origin = origin_of(seed.url)
        if origin not in self._mapped:
            self._mapped.add(origin)
            robots_txt = Task(origin + "/robots.txt")
            named = self._robots.file(seed.url).sitemaps
            offers = [self._scope.admit(robots_txt, Kind.SITEMAP, url) for url in named]
            guess = self._scope.seed(origin + "/sitemap.xml", Role.SITEMAP | Role.GUESS, FIRST)
            usable = any(offer.tier != Tier.SKIPPED for offer in offers)
            self._update(offers if usable else [*offers, guess])

    def _update(self, offers: list[Task], release: Release | None = None) -> None:
        self._frontier.update(offers, release)
        self._offer_stale()

    def _offer_stale(self) -> None:
        while stale := self._frontier.stale():
            self._frontier.update(self._offers(*stale))
            self._frontier.refreshed(stale[0])

    def _offers(self, source: Task, links: Links, attempt: Attempt | None = None) -> list[Task]:
        """Tasks for those links that may be news. One offered before as near costs a lookup."""
        self._catch_up()
        offers = []
        for kind, urls in links.found.items():
            if kind == Kind.REDIRECT:
                offers += [self._redirect(source, url, attempt) for url in urls]
                continue
            offered, (depth, hops) = self._offered[kind], step(source, kind)
            if len(offered) > MAX_REMEMBERED:
                offered.clear()
            way = depth, hops, 0
            if links.scores:
                ways = {url: (depth, hops, -links.scores.get(url, 0)) for url in urls}
                news = {
                    url: way for url, way in ways.items() if _beats(way, offered.get(url, _FAR))
                }
            else:
                news = {url: way for url in urls if offered.get(url, _FAR) > way}
            if source.tier == Tier.INSIDE and source.depth <= self._config.max_depth:
                offered.update(news)  # From any other page, the same link may get less far.
            offers += [self._scope.admit(source, kind, url, -way[2]) for url, way in news.items()]
        return offers

    def _redirect(self, source: Task, url: str, attempt: Attempt | None) -> Task:
        """A chain that has set a cookie may come back to each URL once."""
        if source.role & Role.SEED and (url, source.url) not in self._moves:
            self._frontier.add_move(url, source.url)
            self._catch_up()
        if attempt and attempt.set_cookie:
            source = source._replace(role=source.role | Role.COOKIE)
        trail = [*source.trail.split(), source.url]
        returns = attempt and source.role & Role.COOKIE and trail.count(url) == 1
        offer = self._scope.admit(source, Kind.REDIRECT, url)
        again = returns and offer.tier != Tier.SKIPPED
        return offer._replace(trail=" ".join(trail), attempt=-1 if again else 0)

    def _catch_up(self) -> None:
        """Widen the scope by seeds that moved, and forget offers that no longer tell."""
        frontier = self._frontier
        if len(frontier.moves) == self._moves_read and frontier.losses == self._losses:
            return
        moves = frontier.moves[self._moves_read :]
        self._moves.update(moves)
        widened = [self._scope.add(*move) for move in moves]
        if any(widened) or frontier.losses != self._losses:
            for offered in self._offered.values():
                offered.clear()
        self._moves_read, self._losses = self._moves_read + len(moves), frontier.losses


def _beats(way: tuple[float, int, float], known: tuple[float, int, float]) -> bool:
    return way[:2] < known[:2] or way[2] < known[2]
