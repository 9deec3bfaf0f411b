"""Answers that the crawl and the browser both need, kept for one run so each is fetched once."""

import json
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from urllib3 import HTTPHeaderDict

from spider_base.plugin import Fetcher, Page, Request, Response

MAX_BODY = 32 * 2**20
_PART = " in part"
_OF_A_SCRIPT = re.compile("(?i)x-|hx-|turbo-")  # Such as X-Requested-With and HX-Request.


class Answer(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    @property
    def may_pass(self) -> bool:
        """Whether another attempt may go better."""
        return self.status in (408, 429) or self.status >= 500

    def response(self, url: str) -> Response:
        headers = HTTPHeaderDict(self.headers)
        return Response(url, self.status, headers, iter([self.body]), len(self.body))


def _answer(status: int, headers: HTTPHeaderDict, body: bytes) -> Answer:
    """The body is decoded, and the crawl's jar has had the cookies."""
    dropped = "content-length", "content-encoding", "transfer-encoding", "set-cookie"
    return Answer(
        status, [each for each in headers.items() if each[0].lower() not in dropped], body
    )


class Cache:
    """Thread-safe. The bodies are in a temporary database, so memory stays flat."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode = OFF;"
            "CREATE TABLE answers (url PRIMARY KEY, status, headers, body)"
        )
        self._lock = threading.Condition()
        self._in_flight: set[str] = set()
        self.owed: set[str] = set()  # Fetched for the browser, and not yet given to the crawl.

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def get(self, url: str) -> Answer | None:
        with self._lock:
            row = self._db.execute("SELECT * FROM answers WHERE url = ?", [url]).fetchone()
        return Answer(row[1], json.loads(row[2]), row[3]) if row else None

    def _put(self, url: str, answer: Answer) -> bool:
        if answer.may_pass or answer.status in (206, 304) or len(answer.body) > MAX_BODY:
            return False
        with self._lock:
            row = url, answer.status, json.dumps(answer.headers), answer.body
            self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", row)
        return True

    def keep(self, page: Page) -> None:
        if (page.size or 0) <= MAX_BODY:
            self._put(page.url.partition("#")[0], _answer(page.status, page.headers, page.body))

    @contextmanager
    def _alone(self, url: str) -> Iterator[None]:
        with self._lock:
            self._lock.wait_for(lambda: url not in self._in_flight)
            self._in_flight.add(url)
        try:
            yield
        finally:
            with self._lock:
                self._in_flight.remove(url)
                self._lock.notify_all()

    def for_browser(self, request: Request, fetcher: Fetcher) -> Answer:
        if request.method != "GET":
            return _fetch(request, fetcher)
        with self._alone(request.url):
            for key in (request.url + _PART, request.url):
                if (answer := self.get(key)) and key == _key(request, answer):
                    return answer
            answer = _fetch(request, fetcher)
            if self._put(key := _key(request, answer), answer):
                self.owed.add(key)
            return answer

    def for_crawl(self, request: Request, fetcher: Fetcher) -> Response:
        """Only once, since a task that is asked for again wants a new answer."""
        url = request.url
        with self._alone(url):
            if url in self.owed and (answer := self.get(url)):
                self.owed.remove(url)
                return answer.response(url)
            response = fetcher.send(request)
            if request.read != "none" and response.status == 200:
                try:
                    self._put(url, _answer(200, response.headers, response.peek(MAX_BODY + 1)))
                except BaseException:
                    response.close()
                    raise
            return response


def _key(request: Request, answer: Answer) -> str:
    """To a script that says it is one, a site may send only a part of a page."""
    is_html = "html" in HTTPHeaderDict(answer.headers).get("content-type", "")
    return request.url + _PART * (is_html and any(map(_OF_A_SCRIPT.match, request.headers)))


def _fetch(request: Request, fetcher: Fetcher) -> Answer:
    with fetcher.send(request) as response:
        is_endless = response.headers.get("content-type", "").startswith("text/event-stream")
        body = b"" if is_endless else response.peek(MAX_BODY + 1)
        return _answer(response.status, response.headers, body)
