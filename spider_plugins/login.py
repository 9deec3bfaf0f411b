"""[login]: logs in through the page's own form, and again whenever the session expires.

An answer that asks for a login is never saved, so it cannot replace a members' page.
"""

import threading

from crawl_thread import Crawl
from spider_base.browse import browse
from spider_base.errors import CrawlError
from spider_base.forms import Submission, fields_of, fill_in, find_form, leads_to_login
from spider_base.http.client import Request
from spider_base.page import Page
from spider_base.values import Outcome, Tier
from spider_plugins import Options

_MOST_TRIES = 8  # For one URL, while other threads' logins come and go.


def setup(spider: Crawl, options: Options) -> None:
    try:
        login = _Login(spider, *fields_of(options))
    except ValueError as error:
        raise spider.config.error("[login]", error) from None
    spider.on_start(lambda _: login.log_in())
    spider.on_request(login.note_session)
    spider.on_response(login.watch)


def _path(url: str) -> str:
    return url.partition("?")[0].partition(";")[0].rstrip("/")


class _Login:
    def __init__(self, spider: Crawl, url: str, fields: dict[str, str]) -> None:
        self._spider, self._url, self._fields = spider, url, fields
        self._form_pages = {_path(url)}
        self._lock = threading.Lock()
        self._session = 0
        self._pages_in_session = 0
        self._asked = threading.local()  # The session in which this thread's request left.

    def log_in(self) -> None:
        client, interval = self._spider.client, self._spider.config.crawl_interval
        try:
            page = browse(client, Submission(self._url), interval)
            if page.status >= 400 and not self._has_form(page):
                raise CrawlError(f"{self._url} answered {page.status}")
            # Without a form, a later login finds the session alive: the site has sent us on.
            if self._has_form(page) or not self._session:
                self._form_pages.add(_path(page.url))
                self._submit(page)
        except CrawlError as error:
            raise CrawlError(f"login failed: {error}") from None
        self._session, self._pages_in_session = self._session + 1, 0

    def _submit(self, page: Page) -> None:
        submission = fill_in(page, self._fields)
        if page.url.startswith("https") and not submission.url.startswith("https"):
            raise CrawlError("the form would send the password without encryption")
        answer = browse(
            self._spider.client, submission, self._spider.config.crawl_interval, page.url
        )
        if answer.status >= 400:
            raise CrawlError(f"the form's answer was {answer.status}")
        # A form to change the password has several such fields, and is no sign of failure.
        asked = answer.select("input[type=password]::attr(name)")
        if self._has_form(answer) or (len(asked) == 1 and asked[0] in self._fields):
            raise CrawlError("the site asks for the password again")

    def _has_form(self, page: Page) -> bool:
        may_have = page.is_html or page.status in (401, 403)
        return may_have and find_form(page, set(self._fields)) is not None

    def note_session(self, request: Request) -> None:
        with self._lock:  # A request that left during a login could overwrite the new cookie.
            self._asked.session = self._session

    def _is_locked_out(self, page: Page) -> bool:
        if page.location:
            to_form = _path(page.location) in self._form_pages - {_path(page.url)}
            return to_form or (leads_to_login(page) and self._spider.scope.contains(page.location))
        if _path(page.url) in self._form_pages and page.url not in self._spider.config.seeds.urls:
            return False  # The login page itself, met as a link.
        return page.status in (401, 403) or self._has_form(page)

    def watch(self, page: Page) -> None:
        if page.task.tier != Tier.INSIDE:
            return
        if not self._is_locked_out(page):
            self._pages_in_session += 1
            return
        tries = page.notes["_logins"] = page.notes.get("_logins", 0) + 1
        with self._lock:
            current = self._asked.session == self._session
            # Refused even as a new session's first request: the page is closed to this user.
            if tries > _MOST_TRIES or (current and tries > 1 and not self._pages_in_session):
                if not page.verdict:
                    page.reject("asks for a login, even after one", Outcome.UNVERIFIED)
                return
            if current:
                self._spider.log.info("%s asks for a login, so logging in again", page.url)
                self.log_in()
        page.reject("the session had expired")
        page.ask_again()
