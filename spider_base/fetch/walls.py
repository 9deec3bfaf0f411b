"""Answers that stand in for the page: a bot challenge, or one notice that a site gives for all."""

import hashlib
import re
import threading
from itertools import islice

from spider_base.messages import PERMANENT
from spider_base.page import Page
from spider_base.values import Result, Task

_CHALLENGE_HEADERS = "cf-mitigated", "x-amzn-waf-action", "x-datadome", "x-vercel-mitigated"
_CHALLENGE_TEXT = re.compile(rb"(?i)just a moment\.\.\.|cf-chl|checking your browser|incapsula")
_CAPTCHA = re.compile(r"(?i)[^?]*captcha(\.\w+|/)?(\?|$)")
_MANY = 5  # Bodies that one new body replaces, before it is taken for a notice.
_LARGEST = 100_000  # Bytes in a notice that differs with each request.
_UNSTEADY = re.compile(r"[\d/]")
_MOST_REMEMBERED = 10_000


def is_challenge(page: Page) -> bool:
    if page.location and page.status not in PERMANENT:
        return bool(_CAPTCHA.match(page.location)) and "captcha" not in page.url.lower()
    if page.status not in (202, 401, 403, 405, 503):
        return False
    named = any(name in page.headers for name in _CHALLENGE_HEADERS)
    return named or (page.status != 202 and bool(_CHALLENGE_TEXT.search(page.body)))


class Notices:
    """Finds a new body that comes for many URLs which used to differ. Shared by all threads."""

    def __init__(self) -> None:
        self.known: set[str | None] = set()  # Digests of bodies, and of their steady words.
        # digest -> URL -> what tells its old body from the others', and its new body's digest
        self._replaced: dict[str, dict[str, tuple[object, str]]] = {}
        self._spoilt: list[str] = []
        self._lock = threading.Lock()

    def is_notice(self, page: Page, previous: Result | None) -> bool:
        digest = page.sha256
        if digest is None or (previous and previous.sha256 == digest):
            return False
        if previous:
            self._count(digest, page.url, previous.sha256, digest)
        size, old_size = page.size or 0, (previous.size or 0) if previous else 0
        # A notice may hold the time or a request's id. A page with a nonce keeps its size.
        if page.is_html and size < _LARGEST and old_size and abs(size - old_size) > old_size / 5:
            scan = page.scan()
            words = [word for word in scan.text.split() if not _UNSTEADY.search(word)]
            steady = hashlib.sha256(repr((words, scan.hrefs)).encode()).hexdigest()
            if words and self._count(steady, page.url, old_size, digest):
                return True
        return digest in self.known

    def _count(self, key: str, url: str, old: object, digest: str) -> bool:
        with self._lock:
            if key not in self.known:
                if len(self._replaced) > _MOST_REMEMBERED:
                    self._replaced.clear()
                replaced = self._replaced.setdefault(key, {})
                replaced[url] = old, digest
                if len({each for each, _ in islice(reversed(replaced.values()), 100)}) >= _MANY:
                    self.known.update([key], (each for _, each in replaced.values()))
                    self._spoilt += replaced
            return key in self.known

    def take_spoilt(self) -> list[Task]:
        """Offers that bring back the URLs which got a notice before it was known as one."""
        with self._lock:
            urls, self._spoilt = self._spoilt, []
        return [Task.revisit_of(url) for url in urls]
