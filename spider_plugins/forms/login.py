"""[login]: logs in through the page's own form, and again whenever the session expires.

No answer that shows the form is ever saved, so none can replace a members' page.
"""

import re
import threading
from collections import Counter

from spider_base.plugin import (
    PERMANENT,
    Crawl,
    CrawlError,
    Options,
    Page,
    Request,
    Summary,
)
from spider_base.urls import target_of
from spider_plugins.forms.browse import browse
from spider_plugins.forms.fill import Submission, fields_of, fill_in, find_form, passwords_of
from spider_plugins.forms.walls import LOGIN_URL, leads_to_login

_MOST_TRIES = 8  # For one URL, while other threads' logins come and go.
_MOST_IN_VAIN = 3  # 403s that no login cures, before a 403 is taken at its word.
# As in ?login=failed and ?error=1.
_FAILED = re.compile(
    r"(?i)[?&](\w+=)?\w*(fail|error|invalid|incorrect|denied)\w*(&|$|=(?!(0|false)?(&|$)))"
)


def setup(spider: Crawl, options: Options) -> None:
    try:
        login = _Login(spider, *fields_of(options))
    except ValueError as error:
        raise spider.config.error("[login]", error) from None
    spider.on_start(lambda _: login.log_in())
    spider.on_request(login.note_session)
    spider.on_response(login.watch)
    spider.on_finish(login.summarize)


def _extends(url: str, other: str) -> bool:
    """Whether `url` is `other`, perhaps with more parameters."""
    (path, _, query), (its_path, _, its_query) = url.partition("?"), other.partition("?")
    same_path = path.partition(";")[0].rstrip("/") == its_path.partition(";")[0].rstrip("/")
    return same_path and set(its_query.split("&")) <= {"", *query.split("&")}


class _Login:
    def __init__(self, spider: Crawl, url: str, fields: dict[str, str]) -> None:
        self._spider, self._url, self._fields = spider, url, fields
        self._form_pages = {url}
        self._lock = threading.Lock()
        self._session = self._pages_in_session = 0
        self._asked = threading.local()  # The session in which this thread's request left.
        self._tries: Counter[str] = Counter()
        self._forbidden: set[str] = set()  # URLs that answered 403, and have not been let in since.
        self._in_vain: float = 0
        self._other_logins: set[str] = set()  # Paths that are named like a login, and act as one.
        self._closed: set[str] = set()  # URLs that asked for a login straight after one.
        self._passwords: set[str] | None = None  # The names of the form's password fields.
        self._was_welcomed = False  # The form's answer sent us on, or set a cookie.

    def log_in(self) -> None:
        try:
            page = browse(self._spider, Submission(self._url))
            if page.status >= 400 and not self._has_form(page):
                raise CrawlError(f"{self._url} answered {page.status}")
            # Without a form, a later login finds the session alive: the site has sent us on.
            if find_form(page, set(self._fields)) or not self._session:
                self._form_pages = {self._url, page.url}
                self._submit(page)
        except CrawlError as error:
            raise CrawlError(f"login failed: {error}") from None
        self._session, self._pages_in_session = self._session + 1, 0

    def _submit(self, page: Page) -> None:
        spider, submission = self._spider, fill_in(page, self._fields)
        if page.url.startswith("https") and not submission.url.startswith("https"):
            raise CrawlError("the form would send the password without encryption")
        self._passwords = passwords_of(find_form(page, set(self._fields)))
        answer = browse(spider, submission, page.url)
        if answer.status >= 400:
            raise CrawlError(f"the form's answer was {answer.status}")
        # A form to change the password has several such fields, and is no sign of failure.
        asked = answer.select("input[type=password]::attr(name)")
        if self._has_form(answer) or (len(asked) == 1 and asked[0] in self._fields):
            raise CrawlError("the site asks for the password again")
        if answer.url != submission.url and _FAILED.search(answer.url):
            raise CrawlError("the form leads to a URL that tells of an error; check the password")
        self._was_welcomed = answer.url != submission.url or "set-cookie" in answer.headers

    def _has_form(self, page: Page) -> bool:
        """A profile's form may have the same fields, but it asks for a new password twice."""
        form = find_form(page, set(self._fields))
        return bool(form) and (self._passwords is None or passwords_of(form) <= self._passwords)

    def note_session(self, request: Request) -> None:
        with self._lock:  # A request that left during a login could overwrite the new cookie.
            self._asked.session = self._session

    def _is_locked_out(self, page: Page) -> bool:
        if page.location:
            to_form = any(_extends(page.location, each) for each in self._form_pages)
            named = leads_to_login(page) and self._spider.in_scope(page.location)
            return named or (to_form and page.status not in PERMANENT)
        forbidden = page.status == 403 and self._in_vain < _MOST_IN_VAIN
        return page.status == 401 or forbidden or self._has_form(page)

    def watch(self, page: Page) -> None:
        if not page.in_scope:
            return
        if not self._is_locked_out(page):
            self._pages_in_session += page.status < 400
            if page.status < 400 and page.url in self._forbidden:
                self._in_vain = -float("inf")  # So this site does say 403 to an expired session.
            return
        path, is_named = page.url.partition("?")[0], LOGIN_URL.search(target_of(page.url))
        is_form = any(_extends(page.url, each) for each in self._form_pages)
        if not (is_named and (is_form or path in self._other_logins)) and self._renew(page):
            page.reject("the session had expired")
            page.ask_again()
            return
        if is_named:
            self._other_logins.add(path)
        elif page.status != 403 and not is_form:
            self._closed.add(page.url)
        if not page.failure and not page.location:
            page.reject("shows the login form")

    def summarize(self, summary: Summary) -> None:
        table = summary.table("Closed in spite of the login", "URL", problem=True)
        for url in sorted(self._closed):
            table.add(url)
        if self._closed and not self._was_welcomed and not summary.error:
            summary.status = 3
            summary.error = (
                f"login failed: the form's answer set no cookie, and {min(self._closed)} still asks"
                " for a login. Check the password, or leave that page out with ignore_urls"
            )

    def _renew(self, page: Page) -> bool:
        """See that there is a newer session than the page was asked in, unless that is in vain."""
        with self._lock:
            self._tries[page.url] += 1
            tries, current = self._tries[page.url], self._asked.session == self._session
            if page.status == 403:
                self._forbidden.add(page.url)
            # Refused even as a new session's first request: the page is closed to this user.
            if tries > _MOST_TRIES or (current and tries > 1 and not self._pages_in_session):
                self._in_vain += page.status == 403
                return False
            if current:
                self._spider.log.info("%s asks for a login, so logging in again", page.url)
                self.log_in()
        return True
