"""Answers that stand in for the page: a bot challenge, or one notice that a site gives for all."""

import re
import threading

from spider_base.page import Page
from spider_base.values import Result, Task

_CHALLENGE_HEADERS = "cf-mitigated", "x-amzn-waf-action", "x-datadome", "x-vercel-mitigated"
_CHALLENGE_TEXT = re.compile(rb"(?i)just a moment\.\.\.|cf-chl|checking your browser|incapsula")
_MANY = 5  # Bodies that one new body replaces, before it is taken for a notice.
_MOST_REMEMBERED = 10_000


def is_challenge(page: Page) -> bool:
    if page.status not in (202, 401, 403, 405, 503):
        return False
    named = any(name in page.headers for name in _CHALLENGE_HEADERS)
    return named or (page.status != 202 and bool(_CHALLENGE_TEXT.search(page.body)))


class Notices:
    """Finds a new body that comes for many URLs which used to differ. Shared by all threads."""

    def __init__(self) -> None:
        self.known: set[str | None] = set()  # By their digests.
        self._replaced: dict[str | None, dict[str, str | None]] = {}  # digest -> URL -> old digest
        self._spoilt: list[str] = []
        self._lock = threading.Lock()

    def is_notice(self, page: Page, previous: Result | None) -> bool:
        digest = page.sha256
        if digest is None or (previous and previous.sha256 == digest):
            return False
        if previous and digest not in self.known:
            with self._lock:
                if len(self._replaced) > _MOST_REMEMBERED:
                    self._replaced.clear()
                replaced = self._replaced.setdefault(digest, {})
                replaced[page.url] = previous.sha256
                if len(replaced) >= _MANY and len(set(replaced.values())) >= _MANY:
                    self.known.add(digest)
                    self._spoilt += replaced
        return digest in self.known

    def take_spoilt(self) -> list[Task]:
        """Offers that bring back the URLs which got a notice before it was known as one."""
        with self._lock:
            urls, self._spoilt = self._spoilt, []
        return [Task.revisit_of(url) for url in urls]
