"""Opens a few pages that are no shells, to learn what their scripts load and link to.

Pages with the same scripts and the same slots are a set. A set's pages are opened for as long as
they bring something new, and after that now and then. If its scripts turn out to draw content, its
pages are shells after all.
"""

import re
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from spider_base.markup.directives import says_nofollow
from spider_base.markup.scripts import JSON
from spider_base.plugin import Crawl, Kind, Link, Page
from spider_base.urls import site_of
from spider_plugins.duplicates.queries import IDENTITY, PAGING, split
from spider_plugins.render.loads import Loads
from spider_plugins.render.shells import Served, drawn_copy, is_other_page, slots_of

if TYPE_CHECKING:
    from spider_plugins.render.tab import Drawing

MAX_PROBES = 1000
MAX_IN_VAIN = 12  # For each reason to open a page: its scripts, its slots, its inline code.
_SAMPLES = {4**n for n in range(2, 12)}  # Of a set's pages, these are opened in any case.
_CREDIT = 3  # For a probe that brings something.
# An inline script that may add a link or load a file.
_WORKS = re.compile(
    r"""(?x) (inner|outer|Adjacent)HTML | document\.write | \.(html|append|prepend)\(
    | \.(href|src|srcset)\s*= | ["'](href|src)["'], | url\(
    | fetch\( | import\( | XMLHttpRequest | Worker\("""
)


@dataclass
class _Set:
    lock: threading.Lock = field(default_factory=threading.Lock)
    pages: int = 0
    probes: int = 0
    credit: int = 1  # The probes that may yet bring nothing new.
    makes_shells: bool = False


class Probes:
    """Thread-safe."""

    def __init__(
        self, spider: Crawl, open_page: "Callable[[Page], tuple[Loads, Drawing | None]]"
    ) -> None:
        self._spider, self._open, self._lock = spider, open_page, threading.Lock()
        self._sets: dict[frozenset[str], _Set] = {}
        self._code: set[str] = set()  # Inline scripts that have run.
        self._found: set[str] = set()
        self._in_vain = Counter[str]()
        self._count = 0
        self.left_out = 0  # Pages that might have been opened, and were not.

    def finds_shell(self, page: Page) -> bool:
        scan, site = page.scan(), site_of(page.url)
        hrefs = scan.hrefs.get(Kind.SCRIPT, ())
        scripts = frozenset(href.lstrip("./") for href in hrefs if "//" not in href or site in href)
        code = {
            each for each in scan.inline_scripts if _WORKS.search(each) and not JSON.match(each)
        }
        slots = slots_of(page)  # One script may fill a slot on a few pages only.
        key, reason = scripts | slots, "slots" if slots else "scripts"
        with self._lock:
            if key not in self._sets and self._may_try(reason):
                self._sets[key] = _Set()
            known = self._sets.get(key) or _Set(credit=0)
        # Its other pages wait for the first verdicts, so that their order does not matter.
        with known.lock if known.probes < 2 else nullcontext():
            if known.makes_shells:
                return True
            known.pages += 1
            if self._count >= MAX_PROBES:
                self.left_out += 1
            elif known.credit > 0 or known.pages in _SAMPLES:
                self._probe(page, known, code, "" if known.probes else reason)
            elif not code <= self._code and self._may_try("code"):
                self._probe(page, known, code, "code")
            else:
                self.left_out += 1
            return known.makes_shells

    def _may_try(self, reason: str) -> bool:
        """The try counts as vain until it has brought something."""
        has_room = self._in_vain[reason] < MAX_IN_VAIN
        self._in_vain[reason] += has_room
        return has_room

    def _probe(self, page: Page, known: _Set, code: set[str], reason: str) -> None:
        self._count += 1
        self._code |= code
        before, (loads, drawing) = Served(page), self._open(page)
        page.doubt = None  # It has its content all the same.
        drawn = drawn_copy(page, drawing.markup) if drawing and drawing.markup else page
        added = before.links_added_by(drawn)
        page.followed += (link.replace(kind=self._kind_of(link, page)) for link in added)
        known.makes_shells |= before.lacks_content_of(drawn)
        news = {link.url for link in added if is_other_page(link.url, page)}
        if self._spider.config.job == "snapshot":
            news |= {url for url in loads.links if "?" not in url} - before.urls
        if drawing and (known.makes_shells or any(map(self._is_news, news))):
            self._in_vain[reason] -= 1
            known.credit += _CREDIT * bool(known.probes)  # The first is sure to bring something.
        else:
            known.credit = max(known.credit - 1, 0)
        known.probes += 1
        self._found |= news

    def _kind_of(self, link: Link, page: Page) -> Kind:
        """The scope then rules on it, and the reports give the reason if it is left out."""
        config = self._spider.config
        if link.kind is Kind.PAGE and says_nofollow(page.robots_directives, config.user_agent):
            return Kind.NOFOLLOW
        return Kind.VIEW if config.skip_views and _is_view(link, page) else link.kind

    def _is_news(self, url: str) -> bool:
        return url not in self._found and not self._spider.results.get(url)


def _is_view(link: Link, page: Page) -> bool:
    """Such as ?search= or ?print=yes, which a script adds to every page."""
    (path, pairs), (own_path, own) = split(link.url), split(page.url)
    leads_on = (
        value.isdecimal() or PAGING.fullmatch(name) or IDENTITY.fullmatch(name)
        for name, value in pairs - own
        if value
    )
    return link.kind is Kind.PAGE and path == own_path and bool(pairs) and not any(leads_on)
