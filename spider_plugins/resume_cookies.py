"""Gives a resumed crawl its cookies back, such as a seed's choice of language or a preview's pass.

No cookie is ever written down. So the URLs that set them are, and they are asked for again before
the first request to their host.
"""

import os
import threading
from contextlib import suppress
from dataclasses import replace

from spider_base.plugin import Crawl, Mode, Options, Page, PageError, Request, Task
from spider_base.text import checksum
from spider_base.urls import host_of

_MOST_FOR_A_HOST = 10
_CRAWL = "cookies"  # Remembered: a mark that tells this crawl's URLs from an earlier one's.
Source = tuple[str, int, str, list[int]]  # A task's URL, role and trail, and its cookies' names.


def setup(spider: Crawl, options: Options) -> None:
    sources = _Sources(spider)
    spider.on_start(sources.open)
    spider.on_request(sources.restore)
    spider.on_response(sources.note)


def _site_of(url: str) -> str:
    return host_of(url).removeprefix("www.")


class _Sources:
    def __init__(self, spider: Crawl) -> None:
        self._spider, self._mark = spider, ""
        self._lock = threading.Lock()
        self._restoring: dict[str, threading.Lock] = {}  # By site.
        self._restored: set[str] = set()

    def open(self, spider: Crawl) -> None:
        earlier = spider.recall(_CRAWL) if spider.mode is Mode.RESUME else None
        self._mark = earlier or os.urandom(8).hex()
        spider.remember({_CRAWL: self._mark})

    def _of(self, site: str) -> list[Source]:
        mark, sources = self._spider.recall(f"{_CRAWL} {site}") or ("", [])
        return sources if mark == self._mark else []

    def note(self, page: Page) -> None:
        lines, task = page.headers.getlist("set-cookie"), page.task
        if not (lines and page.in_scope and page.request.method == "GET"):
            return
        # As checksums, since a cookie without a name would give its value away.
        names = [checksum(line.partition("=")[0]) for line in lines]
        site = _site_of(page.url)
        with self._lock:
            sources = self._of(site)
            is_new = not {name for *_, known in sources for name in known}.issuperset(names)
            if (is_new or page.is_seed) and len(sources) < _MOST_FOR_A_HOST:
                sources.append((task.url, task.role, task.trail, names))
                self._spider.remember({f"{_CRAWL} {site}": (self._mark, sources)})

    def restore(self, request: Request) -> None:
        if self._spider.mode is not Mode.RESUME or _site_of(request.url) in self._restored:
            return
        labels = _site_of(request.url).split(".")
        for start in reversed(range(len(labels))):  # A domain's cookies go to its subdomains too.
            site = ".".join(labels[start:])
            with self._restoring.setdefault(site, threading.Lock()):
                for url, role, trail, _ in () if site in self._restored else self._of(site):
                    again = replace(
                        self._spider.request(url), task=Task(url, role=role, trail=trail)
                    )
                    with suppress(PageError):
                        self._spider.fetcher.send(again).close()
                self._restored.add(site)
