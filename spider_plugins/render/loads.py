"""The requests of one page in the browser. Each is answered under the crawl's rules, or refused."""

import base64
import re
import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from urllib3 import HTTPHeaderDict

from spider_base.plugin import (
    Crawl,
    Kind,
    Link,
    Page,
    PageError,
    Request,
    Result,
    retry_after,
    status_text,
)
from spider_base.urls import resolve, site_of
from spider_plugins.render.cache import MAX_BODY, Answer, Cache

MAX_REQUESTS = 1000  # For one page.
MAX_SECONDS = 600  # With all waits for its host.
_LONGEST_PAUSE = 60
MAX_FOR_A_PATH = 120  # With other queries, as a script that polls makes them.
_FAILURES_BEFORE_GIVING_UP = 6  # Of one path in the whole crawl, in a row.
# Chromium's types of request that are sent. Beacons, sockets, prefetches and the like are not.
_KINDS = {
    "Script": Kind.SCRIPT,
    "Stylesheet": Kind.STYLE,
    "Document": Kind.EMBED,
    "XHR": Kind.GUESS,
    "Fetch": Kind.GUESS,
    "Other": Kind.GUESS,  # A worker's script.
}
# These only become links, since the markup does not depend on their bytes.
_NOT_SENT = {"Image": Kind.IMAGE, "Font": Kind.ASSET, "Media": Kind.ASSET, "TextTrack": Kind.ASSET}
_OPTIONAL = re.compile(r"/_\w+\.md$")  # Docsify looks for these in each folder.
_PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
_NOT_SHOWN = re.compile(
    "(?i)alt-svc|link|nel|report.*|refresh|content-disposition|clear-site-data|cross-origin-opener.*"
    "|cache-control|pragma|expires|vary|age|date"
)
_NOT_PASSED_ON = re.compile(
    "(?i)host|cookie|range|if-.*|connection|content-length|upgrade-.*|sec-.*|proxy-.*|accept-.*"
)


@dataclass
class Troubles:
    """What all pages' requests have in common."""

    failures: Counter[str] = field(default_factory=Counter)  # In a row, by path.
    pauses: dict[str, float] = field(default_factory=dict)  # By site: when it may be asked again.
    is_over: threading.Event = field(default_factory=threading.Event)


class Loads:
    """Thread-safe, as several of a page's requests may be open at once."""

    def __init__(
        self, spider: Crawl, page: Page, cache: Cache, troubles: Troubles, *, is_probe: bool
    ) -> None:
        self.page, self._spider, self._cache, self._troubles = page, spider, cache, troubles
        self._is_probe, self._failures = is_probe, troubles.failures
        self._give_up = time.monotonic() + MAX_SECONDS
        self.links: dict[str, Link] = {}
        self.lacks: dict[str, str] = {}  # URL -> why a script or its data could not be had.
        self.refusal = ""  # The first of those that the site has, but keeps from us.
        self.may_pass = False  # Whether another attempt may go better.
        self.is_cut_off = False
        self._paths: Counter[str] = Counter()
        self._lock = threading.Lock()

    def answer(
        self, kind: str, address: str, method: str, headers: Mapping[str, str], data: bytes | None
    ) -> Answer | None:
        """None if the request is refused or has failed."""
        url, spider = resolve(address), self._spider
        if not url or (kind not in _KINDS and kind not in _NOT_SENT):
            return None
        is_own = spider.in_scope(url) or site_of(url) == site_of(self.page.url)
        if kind in _NOT_SENT:
            if is_own and len(self.links) < 10 * MAX_REQUESTS:  # Others may be tracking pixels.
                self.links[url] = Link(url, kind=_NOT_SENT[kind])
            return Answer(200, [("Content-Type", "image/gif")], _PIXEL) if kind == "Image" else None
        if not is_own and (kind == "Document" or (self._is_probe and _KINDS[kind] is Kind.GUESS)):
            return None
        if method not in ("GET", "HEAD") and (
            method != "POST" or self._is_probe or not spider.in_scope(url)
        ):
            return None
        if not self._has_room(url):
            return None
        answer = self._fetch(url, method, headers, data)
        if method == "GET":
            is_missing = is_own and answer and (answer.status in (404, 410) or answer.status >= 500)
            is_data = _KINDS[kind] is Kind.GUESS and not _OPTIONAL.search(url)
            self.links[url] = Link(url, kind=Kind.ASSET if is_data and is_missing else _KINDS[kind])
        return answer

    def _has_room(self, url: str) -> bool:
        with self._lock:
            self._paths[path := url.partition("?")[0]] += 1
            is_late = time.monotonic() > self._give_up
            if self._paths[path] > MAX_FOR_A_PATH or self._paths.total() > MAX_REQUESTS or is_late:
                self.is_cut_off = True
                return False
        return True

    def _fetch(
        self, url: str, method: str, headers: Mapping[str, str], data: bytes | None
    ) -> Answer | None:
        spider, path = self._spider, url.partition("?")[0]
        try:
            request = spider.request_for(self.page, url)
            if self._failures[path] >= _FAILURES_BEFORE_GIVING_UP:
                raise PageError("it keeps failing")
            request.method, request.data = method, data
            self._add_headers(request, headers)
            answer = self._send(request)
            if len(answer.body) > MAX_BODY:
                raise PageError(f"larger than {MAX_BODY >> 20} MB")
        except PageError as error:
            may_pass = Result(self.page.task, error.outcome, error.reason).is_retryable
            self._note_failure(url, error.reason, may_pass=may_pass, is_refused=not may_pass)
            return None
        if answer.status >= 400:
            reason, is_refused = status_text(answer.status), answer.status in (401, 403)
            self._note_failure(url, reason, may_pass=answer.may_pass, is_refused=is_refused)
        elif path in self._failures:
            del self._failures[path]
        return answer

    def _send(self, request: Request) -> Answer:
        """A site that turns requests down gets the pause it asks for, from all pages."""
        troubles, site, pause = self._troubles, site_of(request.url), 0.5
        patience = min(self._spider.config.max_wait, _LONGEST_PAUSE)
        while True:
            wait = troubles.pauses.get(site, 0) - time.monotonic()
            if wait > _LONGEST_PAUSE or troubles.is_over.wait(wait):
                raise PageError(status_text(429))
            attempt = replace(request, headers=request.headers.copy())
            answer = self._cache.for_browser(attempt, request.fetcher or self._spider.fetcher)
            asked = retry_after(HTTPHeaderDict(answer.headers)) if answer.may_pass else 0
            if not (asked or answer.status == 429):
                return answer
            troubles.pauses[site] = time.monotonic() + (pause := asked or 2 * pause)
            if (patience := patience - max(pause, 1)) < 0 or not self._spider.in_scope(request.url):
                return answer

    def _note_failure(self, url: str, reason: str, *, may_pass: bool, is_refused: bool) -> None:
        if is_refused and self._spider.in_scope(url) and not _OPTIONAL.search(url):
            self.refusal = self.refusal or f"{url}: {reason}"
        if may_pass and self._spider.in_scope(url):
            self.may_pass, self.lacks = True, {url: reason} | self.lacks
            self._failures[url.partition("?")[0]] += 1
        else:
            self.lacks[url] = reason

    def _add_headers(self, request: Request, given: Mapping[str, str]) -> None:
        """A script's headers and cookies, unless the crawl has its own of that name."""
        if request.headers.get("Accept") == "*/*":
            del request.headers["Accept"]
        for name, value in given.items():
            if not _NOT_PASSED_ON.fullmatch(name):
                request.headers.setdefault(name, value)
        ours = self._spider.script_cookies(request.url)
        cookies = given.get("Cookie", "").split("; ")
        if own := [each for each in cookies if each and each.partition("=")[0] not in ours]:
            request.headers["Cookie"] = "; ".join(
                filter(None, [request.headers.get("Cookie"), *own])
            )

    def headers_for(self, kind: str, url: str, answer: Answer) -> list[tuple[str, str]]:
        """With the crawl's cookies, and without what would have Chromium keep or reach anything."""
        cookies = self._spider.script_cookies(resolve(url) or self.page.url)
        # A tab then keeps its scripts from page to page, which saves passing and compiling them.
        lasts = kind in ("Script", "Stylesheet") and answer.status == 200
        return [
            ("Cache-Control", "max-age=86400" if lasts else "no-store"),
            *(each for each in answer.headers if not _NOT_SHOWN.fullmatch(each[0])),
            *(("Set-Cookie", f"{name}={value}; Path=/") for name, value in cookies.items()),
        ]
