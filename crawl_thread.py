"""One task: fetch, parse, save, report to the table.

Every task that is taken is reported, whatever goes wrong with it. Only a fault that is not the
page's own, such as a full disk, stops the crawl, and then the task stays waiting.
"""

import json
import queue
import re
import threading
import time
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

from pages_parse import parse_links
from pages_save import FileStore, Store, Stores
from spider_base.config.settings import Config
from spider_base.errors import CrawlError, PageError
from spider_base.fetch.client import Client, Request, Response, status_text
from spider_base.fetch.download import download, error_body, refuse_streams
from spider_base.frontier.robots import MAX_ROBOTS_SIZE, RobotsTxt, parse_robots
from spider_base.frontier.scope import Scope
from spider_base.gate import Gate, Waiting
from spider_base.hooks import Hooks
from spider_base.markup.formats import Format, identify
from spider_base.output.folder import Folder
from spider_base.output.state import CrawlState
from spider_base.page import REDIRECTS, Page
from spider_base.text import describe, printable
from spider_base.values import Attempt, Kind, Links, Outcome, Result, Task, Tier, Turn
from url_table import UrlTable

_NO_LINKS = Links({}, {})


class Crawl(Hooks):
    """What the crawl threads of one spider share. Plug-ins know a spider by this type."""

    # These are there from on_start on.
    table: UrlTable
    state: CrawlState
    folder: Folder
    mode: str  # "start", "resume", "refresh", "join" or "finished"
    run_time: str

    def __init__(self, config: Config) -> None:
        super().__init__(config.secrets())
        self.config = config
        self.resumes = True  # An unfinished crawl is taken up again.
        self.scope = Scope(config, config.seeds.urls)
        self.stores = Stores()
        self.gate = Gate()
        self.files: FileStore | None = None
        self.cleanup = ExitStack()  # Unwound when the run ends, however it ends.
        self.stop_requested = False
        self.failure: BaseException | None = None
        self.client = Client(config.seeds.urls, config.user_agent, config.crawl_timeout)

    def add_store(self, store: Store) -> None:
        if not callable(getattr(store, "save", None)):
            raise TypeError("a store needs a method save(page)")
        self.stores.add(store)

    def stop(self) -> None:
        """End the run soon, with its work kept. Safe from any thread, hook or signal handler."""
        self.stop_requested = True
        if hasattr(self, "table"):
            self.table.pause()


class CrawlThread(threading.Thread):
    def __init__(self, crawl: Crawl, turns: "queue.Queue[Turn | None]") -> None:
        super().__init__(daemon=True)  # One that is stuck in a connect must not hold up the exit.
        self._crawl, self._turns = crawl, turns
        self._page: Page | None = None  # The answer of the task in hand, once there is one.
        self._sent = self._retry_after = 0.0

    def run(self) -> None:
        crawl = self._crawl
        with crawl.gate:
            while (turn := self._next()) and not crawl.client.adapter.aborted:
                try:
                    if turn.robots_url:
                        crawl.table.finish_robots(turn.task, *self.ask_robots(turn.robots_url))
                    else:
                        crawl.table.finish(turn.task, self.attempt(turn))
                except BaseException as error:
                    crawl.failure = crawl.failure or error
                    crawl.table.seal()

    def _next(self) -> Turn | None:
        self._crawl.gate.rest_if_crowded()
        try:
            return self._turns.get_nowait()
        except queue.Empty:
            with Waiting():
                return self._turns.get()

    def crawl(self, turn: Turn) -> Attempt:
        page = self.fetch(turn)
        self._crawl.gate.line_up()
        with self._crawl.gate.room_for(page.size if page.is_html else 0):
            failure = self.show(page, turn)
            if verdict := page.verdict:
                raise PageError(verdict[1], verdict[0], retryable=_is_retryable(page.status))
            links = self.parse(page)
        result = self.save(page) if self._is_new(page, turn) else _result(page)
        if failure:
            result = result._replace(outcome=failure.outcome, reason=failure.reason)
        return Attempt(result, links, self._sent)

    def attempt(self, turn: Turn) -> Attempt:
        """`crawl`, with every fault of the page turned into its result."""
        self._page, self._sent, self._retry_after = None, time.monotonic(), 0.0
        try:
            attempt = self.crawl(turn)
        except (CrawlError, OSError, MemoryError):
            raise
        except PageError as error:
            attempt = self._failed(turn.task, error)
        except BaseException as error:  # A native library's panic is no Exception.
            attempt = self._failed(turn.task, PageError(f"cannot be read: {describe(error)}"))
        finally:
            page, self._page = self._page, None
            if page:
                page.release(self._crawl.folder.path)
        return self._complete(attempt, page, turn.earlier)

    def fetch(self, turn: Turn) -> Page:
        crawl, task = self._crawl, turn.task
        request = crawl.client.request(task)
        if task.tier == Tier.STATUS:
            request.read = "none"
        elif crawl.stores and not crawl.hooks["page"] and not crawl.config.saves(task.url):
            request.read = "markup"
        if failure := crawl.call("request", task.url, request):
            raise failure
        previous = crawl.state.saved(task.url)
        kept = self._make_conditional(request, previous)
        began = time.monotonic()
        with closing((request.send or crawl.client.send)(request)) as response:
            self._sent = response.sent or began
            self._page = page = Page.of(request, response)
            page.previous = previous
            page.notes = turn.earlier.notes if turn.earlier else {}
            if page.status == 304 and previous and kept is not None:
                _restore(page, previous, kept)
            elif 200 <= page.status < 300 and page.status != 206:
                self._download(page, response)
            else:
                self._retry_after = response.retry_after()
                page.content = error_body(response)
                page.media_type = identify(task, page.content_type, b"")[0]
                page.verdict = None if page.location else _fault(page)
        page.elapsed = time.monotonic() - began
        return page

    def _make_conditional(self, request: Request, previous: Result | None) -> bytes | Path | None:
        """Ask for changes only if the saved body is there to stand in. Gives that body."""
        files = self._crawl.files
        if not (files and previous and (previous.etag or previous.modified)):
            return None
        kept = files.load(previous) if request.method == "GET" else None
        if kept is not None:
            validators = {"If-None-Match": previous.etag, "If-Modified-Since": previous.modified}
            request.headers.update({name: value for name, value in validators.items() if value})
        return kept

    def _download(self, page: Page, response: Response) -> None:
        crawl, wanted = self._crawl, page.request.read
        declared = page.content_type
        page.media_type, page.format = identify(page.task, declared, b"")
        is_media = (
            declared.startswith(("image/", "video/", "audio/")) and page.format is Format.OTHER
        )
        if wanted == "none" or (wanted == "markup" and is_media) or page.status == 204:
            return
        refuse_streams(response)
        chunks = response.chunks()
        start = next(chunks, b"")
        page.media_type, page.format = identify(page.task, declared, start)
        if wanted == "all" or page.format is not Format.OTHER:
            most = crawl.config.max_file_size
            download(page, chain([start], chunks), response.length, most, crawl.folder)

    def _is_new(self, page: Page, turn: Turn) -> bool:
        """Whether there is a body, and no earlier round has dealt with one."""
        return page.size is not None and not (turn.earlier and turn.earlier.size is not None)

    def show(self, page: Page, turn: Turn) -> PageError | None:
        failure = self._crawl.call("response", page.url, page)
        if not page.verdict and self._is_new(page, turn):
            failure = self._crawl.call("page", page.url, page) or failure
        return failure

    def parse(self, page: Page) -> Links:
        crawl = self._crawl
        if page.location:
            links = Links({Kind.REDIRECT: {page.location: ""}}, {})
        elif page.size is None:
            links = _NO_LINKS
        elif page.not_modified and page.previous and not (stored := page.previous.links).edited:
            links = stored
        else:
            links = parse_links(page, crawl.config.user_agent)
        return crawl.edit_links(links, page) if crawl.hooks["link"] or page.followed else links

    def save(self, page: Page) -> Result:
        crawl = self._crawl
        if not (crawl.stores and crawl.config.saves(page.url)) or crawl.client.adapter.aborted:
            return _result(page)
        crawl.stores.call("save", page)
        before = page.previous and page.previous.sha256
        change = "new" if not before else "unchanged" if before == page.sha256 else "changed"
        return _result(page, change)

    def _failed(self, task: Task, error: PageError) -> Attempt:
        page, links = self._page, _NO_LINKS
        result = Result(task, error.outcome, printable(error.reason))
        if page:
            result = result._replace(status=page.status, elapsed=round(page.elapsed, 4) or None)
        if page and page.path:  # On disk, though another store refused it.
            result = result._replace(path=page.path)
        elif previous := self._crawl.state.saved(task.url):
            gone = result.status in (404, 410)
            result = result._replace(path=previous.path, change="gone" if gone else None)
            if error.retryable:  # The pages behind it may well be fine.
                links = previous.links
        return Attempt(
            result, links, self._sent, error.retryable, error.no_response, self._retry_after
        )

    def _complete(self, attempt: Attempt, page: Page | None, earlier: Result | None) -> Attempt:
        """Add what plug-ins and earlier rounds had to say, and pack the links."""
        result, links = attempt.result, attempt.links
        notes = earlier and earlier.packed_notes
        if page and page.notes:
            try:
                notes = json.dumps(page.notes, allow_nan=False)
            except (TypeError, ValueError) as error:
                reason = self._crawl.blame(page.url, error).reason
                result = result._replace(outcome=Outcome.BROKEN, reason=reason)
        if earlier:
            links = earlier.links.union(links)
            result = max(earlier, result, key=_gravity)._replace(task=result.task)
        return attempt._replace(
            result=result._replace(packed_notes=notes, packed_links=links.pack()),
            links=links,
            set_cookie=bool(page and page.location and "set-cookie" in page.headers),
            again=bool(page and page.again),
            void=bool(page and page.again and page.verdict and page.verdict[0] is Outcome.SKIPPED),
        )

    def ask_robots(self, url: str) -> tuple[Attempt, RobotsTxt]:
        crawl, task, file = self._crawl, Task(url), RobotsTxt()
        sent, request = time.monotonic(), crawl.client.request(task)
        try:
            with closing(crawl.client.send(request)) as response:
                page, sent = Page.of(request, response), response.sent or sent
                if 200 <= page.status < 300:
                    file = parse_robots(
                        response.start(MAX_ROBOTS_SIZE), url, crawl.config.user_agent
                    )
                else:
                    error_body(response)
        except PageError as error:
            failed = Result(task, error.outcome, error.reason)
            return Attempt(failed, _NO_LINKS, sent, error.retryable), file
        if file.delay >= 10 and crawl.config.obey_robots:
            crawl.log.warning("%s asks for %g seconds between requests", url, file.delay)
        retryable = _is_retryable(page.status)
        return Attempt(
            _result(page), _NO_LINKS, sent, retryable, False, response.retry_after()
        ), file


def _restore(page: Page, previous: Result, body: bytes | Path) -> None:
    """Make a 304 look as if the saved body had been fetched."""
    page.status, page.not_modified = 200, True
    page.content, page.size, page.sha256 = body, previous.size, previous.sha256
    page.headers["Content-Type"] = previous.content_type or ""
    for name, value in (("ETag", previous.etag), ("Last-Modified", previous.modified)):
        if value and name not in page.headers:
            page.headers[name] = value
    with page.open() as file:
        page.media_type, page.format = identify(page.task, page.content_type, file.read(4096))


def _gravity(result: Result) -> int:
    """Of a URL's rounds the first stands, unless a later one fails worse."""
    return (result.outcome is Outcome.BROKEN) + result.is_failure


def _is_retryable(status: int) -> bool:
    return status in (408, 429) or 500 <= status < 600


def _fault(page: Page) -> tuple[Outcome, str]:
    if page.status not in REDIRECTS:
        return Outcome.BROKEN, status_text(page.status)
    if re.match(r"(?i)(?!https?:)[a-z][a-z\d+.-]*:", page.headers.get("location", "")):
        return Outcome.SKIPPED, "redirects to a URL that is not http or https"
    return Outcome.BROKEN, "a redirect without a usable Location"


def _result(page: Page, change: str | None = None) -> Result:
    headers, path = page.headers, page.path
    return Result(
        page.task,
        Outcome.REDIRECT if page.location else Outcome.OK,
        status=page.status,
        content_type=page.content_type or None,
        size=page.size,
        sha256=page.sha256,
        elapsed=round(page.elapsed, 4),
        path=path,
        change=change,
        location=page.location,
        etag=headers.get("etag") if path else None,
        modified=headers.get("last-modified") if path else None,
    )
