"""One task: fetch, show to the hooks, parse, save, report to the table.

Every task that is taken is reported, whatever goes wrong with it. Only a fault that is not the
page's own, such as a full disk, stops the crawl, and then the task stays waiting.
"""

import queue
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from pages_parse import parse_links
from pages_save import Stores
from spider_base.attempts import attempt_of, fault_of
from spider_base.config.settings import Config, Policy
from spider_base.errors import CrawlError, PageError
from spider_base.fetch import open_files
from spider_base.fetch.client import Client
from spider_base.fetch.download import Downloads, error_body
from spider_base.fetch.walls import is_challenge
from spider_base.frontier.robots import MAX_ROBOTS_SIZE, RobotsTxt, parse_robots
from spider_base.hooks import HookRunner
from spider_base.load import Load
from spider_base.markup.formats import identify
from spider_base.messages import Request
from spider_base.output.results import Results
from spider_base.page import Page
from spider_base.reasons import Reason
from spider_base.values import NO_LINKS, Assignment, Attempt, Kind, Links, Outcome, Task, Tier
from url_table import UrlTable


@dataclass(eq=False)
class Worker:
    """What each crawl thread runs. It keeps nothing of a task, so all threads share one."""

    assignments: "queue.Queue[Assignment | None]"
    table: UrlTable
    client: Client
    downloads: Downloads
    hooks: HookRunner
    stores: Stores
    results: Results
    config: Config
    policy: Policy
    load: Load
    asking_robots: threading.Lock = field(default_factory=threading.Lock)

    def run(self) -> None:
        work = None
        while (work := work or self.assignments.get()) and not self.table.is_sealed:
            try:
                if work.robots_url:
                    work = self.table.finish(work, *self.ask_robots(work.robots_url, work))
                elif work.is_witness:
                    work = self.table.finish(work, self.ask_witness(work))
                else:
                    work = self.table.finish(work, self.crawl(work))
            except BaseException as error:
                self.table.seal(error)

    def crawl(self, work: Assignment) -> Attempt:
        page, links = self.page_for(work), NO_LINKS
        try:
            self.fetch(page)
            if self.stores.files and page.pool.takes_all and self.config.saves(page.url):
                self.stores.files.plan_draft(page)
            with self.downloads.in_hand(page):
                self.show(page)
                links = self.parse(page)
                self.save(page)
        except PageError as error:
            page.failure = error
        except (CrawlError, MemoryError):
            raise
        except Exception as error:
            open_files.raise_if_short(error)
            page.code_error = self.hooks.blame(page.url, error, Reason.OWN_ERROR)
        finally:
            self.downloads.release(page)
        return attempt_of(page, links, self.hooks.pack_notes(page))

    def page_for(self, work: Assignment) -> Page:
        task = work.task
        request = self.client.request(task)
        request.interval = work.interval
        if task.tier == Tier.STATUS:
            request.read = "none"
        elif not self.hooks.has("page"):
            if self.stores and not self.config.saves(task.url):
                request.read = "markup"
            elif not self.stores and not self.policy.unused_bodies:
                request.read = "markup" if task.tier == Tier.INSIDE else "none"
        previous, notes = self.results.earlier(task.url), work.earlier.notes if work.earlier else {}
        return Page(
            request,
            task.url,
            previous=previous,
            last_round=work.earlier,
            notes=notes,
            pool=self.load.pool,
        )

    def fetch(self, page: Page) -> None:
        request = page.request
        if reason := self.hooks.call("request", page.url, request):
            raise PageError(reason, Outcome.UNVERIFIED)
        saved = self.stores.make_conditional(page, self.downloads.share)
        partial = None if request.read == "none" else self.downloads.partials.ask_for_rest(request)
        with (request.fetcher or self.client).send(request) as response:
            page.receive(response)
            if page.status == 304 and saved is not None:
                page.restore(saved)
            elif partial and page.status in (206, 416):
                self.downloads.resume(page, response, partial)
            elif 200 <= page.status < 300 and page.status != 206:
                self.downloads.read(page, response)
            else:
                page.content = error_body(response)
                page.media_type = identify(page.task, page.content_type, b"")[0]
                page.failure = fault_of(page)
        page.elapsed = time.monotonic() - page.sent
        self.load.observe(page.elapsed)
        if is_challenge(page):
            page.failure = PageError(Reason.CHALLENGE, Outcome.UNVERIFIED)
        elif request.method == "GET" and self._is_notice(page):
            page.failure = PageError(Reason.NOTICE, Outcome.UNVERIFIED)

    def _is_notice(self, page: Page) -> bool:
        return not self.config.fresh and self.table.notices.is_notice(page, page.previous)

    def show(self, page: Page) -> None:
        page.code_error = self.hooks.call("response", page.url, page)
        if page.is_new and not page.failure:
            page.code_error = self.hooks.call("page", page.url, page) or page.code_error
        if page.failure:
            raise page.failure

    def parse(self, page: Page) -> Links:
        if page.location:
            links = Links({Kind.REDIRECT: {page.location: ""}}, {})
        elif page.size is None:
            links = NO_LINKS
        elif stored := _stored_links(page):
            links = stored
        else:
            try:
                links = parse_links(page, self.config.user_agent)
            except (PageError, MemoryError):
                raise
            except BaseException as error:  # A native library's panic is no Exception.
                page.code_error = self.hooks.blame(page.url, error, Reason.OWN_ERROR)
                return NO_LINKS  # The page is still saved.
        return self.hooks.edit_links(links, page)

    def save(self, page: Page) -> None:
        if page.is_new and self.stores and self.config.saves(page.url) and not self.table.is_sealed:
            self.stores.save(page)
            page.is_saved = True

    def request_for(self, page: Page, url: str) -> Request:
        """A request for something that the page loads, once it has passed all of a task's rules."""
        task = self.table.admit(page.task, url)
        with self.asking_robots:
            while task.tier != Tier.SKIPPED and (work := self.table.robots_work(task)):
                self.table.learn_robots(task, *self.ask_robots(work.robots_url or "", work))
        request = self.client.request(task)
        request.interval, refusal = self.table.terms_for(task)
        request.is_task = False
        if reason := refusal or self.hooks.call("request", url, request):
            raise PageError(reason, Outcome.SKIPPED)
        return request

    def ask_witness(self, work: Assignment) -> Attempt:
        page = self.page_for(work)
        page.request.read = "markup" if self.table.notices.known else "none"
        try:
            self.fetch(page)
        except PageError as error:
            page.failure = error
        finally:
            self.downloads.release(page)
        return attempt_of(page, NO_LINKS)

    def ask_robots(self, url: str, work: Assignment) -> tuple[Attempt, RobotsTxt]:
        page, file = Page(self.client.request(Task(url)), url), RobotsTxt()
        page.request.interval = work.interval
        try:
            with self.client.send(page.request) as response:
                page.receive(response)
                if 200 <= page.status < 300:
                    page.content = response.peek(MAX_ROBOTS_SIZE)
                    file = parse_robots(page.content, url, self.config.user_agent)
                else:
                    page.content, page.failure = error_body(response), fault_of(page)
            self.hooks.call("robots", url, page)
        except PageError as error:
            page.failure = error
        if file.delay >= 10 and self.config.obey_robots:
            self.hooks.log.warning("%s asks for %g seconds between requests", url, file.delay)
        return attempt_of(page, NO_LINKS), file


def _stored_links(page: Page) -> Links | None:
    """After a 304, they spare the scan."""
    stored = page.previous.links if page.not_modified and page.previous else NO_LINKS
    return stored if stored.are_reusable and not page.rendered else None


def start_threads(worker: Worker) -> list[threading.Thread]:
    """They are daemons, as one that is stuck in a connect must not hold up the exit."""
    count = worker.config.thread_count
    threads = [
        threading.Thread(target=worker.run, name="mini_spider", daemon=True) for _ in range(count)
    ]
    started = []
    with suppress(RuntimeError):  # The system allows no more, and fewer do the same work.
        for thread in threads:
            thread.start()
            started.append(thread)
    if not started:
        raise CrawlError("the system allows no further thread")
    return started
