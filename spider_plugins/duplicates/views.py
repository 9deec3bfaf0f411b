"""skip_views: leaves out sorted and filtered views of a page, and the tools of common systems.

A view has the path of the page that links to it, and another query. The rules read only that
page, so they give the same result in any order. Where they are in doubt, the link is followed.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial

from spider_base.plugin import Crawl, Kind, Link, Options, Page
from spider_base.urls import resolve_all
from spider_plugins.duplicates.params import Cleaner
from spider_plugins.duplicates.queries import IDENTITY, PAGING, Pairs, names, split

_SPECIAL = "Special|Spezial|Spécial|Especial|Speciale|Speciaal|Specjalna|Служебная|特別|特殊"
_TOOLS = [
    # MediaWiki, DokuWiki, PmWiki, MoinMoin and Trac.
    r"[?&;](action|do)=(edit|diff|purge|revisions|backlink|export_\w+)(&|;|$)",
    r"(/wiki/[^?/]*+[^?]{0,200}\?|[?&]title=[^&]*+&)action=(history|info|raw|watch)(&|$)",
    r"[?&](oldid=|diff=(\d|prev|next|cur)|veaction=|redlink=|mobileaction=)",
    rf"(/|[?&]title=)({_SPECIAL}):(?!MyLanguage/|FilePath/|Redirect/)[^/]",
    # Print views, and WordPress's forms for a reply.
    r"[?&;](print(able)?=(1|yes|true|print)|(action|view|do)=print(page|view)?)(&|;|$)",
    r"[?&]replytocom=",
    # phpBB and Drupal.
    r"/(posting|ucp)\.php\?|/node/\d+/(edit|revisions)(\?|$)|/comment/reply/",
    # A login that is told where to go back to has a URL for each page.
    r"/wp-login\.php|/customer/account/login/|[?&;](action|do)=(login|register)(&|;|$)",
    r"/(log|sign)[-_]?in(\.\w+|/)?\?(.{0,500}&)?\w*(next|redir|return|destination|back|continue)\w*=",
]
_NOFOLLOW = '[rel~="nofollow" i]'
_ONWARD = ':is([rel~="next" i], [rel~="prev" i], [rel~="previous" i])'


def setup(spider: Crawl, options: Options) -> None:
    spider.set_policy(tools=re.compile("|".join(_TOOLS)))
    views_of = partial(_Views, clean=Cleaner(spider.config).clean)

    def mark(link: Link, page: Page) -> Link:
        if link.kind is not Kind.PAGE or not page.is_html:
            return link
        path, pairs = split(link.url)
        if path != page.url.partition("?")[0] or not page.memo(views_of).is_view(pairs, link.text):
            return link
        return link if link in page.followed else link.replace(kind=Kind.VIEW)

    spider.on_link(mark, marks="?")


class _Views:
    """What one page says of the URLs with its own path."""

    def __init__(self, page: Page, clean: Callable[[str], str]) -> None:
        self._page, self._clean, scan = page, clean, page.scan()
        self._path, self._own = split(page.url)
        selectors = f"a{_NOFOLLOW}", f"a:not({_NOFOLLOW})", _ONWARD
        marked, plain, onward = map(
            self._queries, scan.values(*(f"{each}::attr(href)" for each in selectors))
        )
        self._nofollow = marked - plain
        self._canonical = self._queries([scan.canonical] if scan.canonical else [])
        self._paging = {name for pairs in onward for name in names(pairs ^ self._own)}
        # The names by which the page itself is a view of its canonical.
        self._extra = {
            name
            for pairs in self._canonical
            for name in names(self._own - pairs)
            if not self._is_paging(name)
        }

    def _queries(self, hrefs: Iterable[str]) -> set[Pairs]:
        """They lose what the link itself has lost on its way here, such as a session id."""
        page = self._page
        urls = map(self._clean, resolve_all(set(hrefs), page.base, page.encoding))
        return {pairs for path, pairs in map(split, urls) if path == self._path}

    def _is_paging(self, name: str) -> bool:
        return name in self._paging or bool(PAGING.fullmatch(name))

    def is_view(self, pairs: Pairs, text: str) -> bool:
        if pairs not in self._nofollow and self._extra.isdisjoint(names(pairs)):
            return False
        changed, added = names(pairs ^ self._own), pairs - self._own
        if pairs in self._canonical or all(map(self._is_paging, changed)):
            return False
        is_numbered = len(changed) == 1 and len(text) <= 3 and text.isdecimal()
        if is_numbered and len(pairs) == len(names(pairs)):  # Paging, under any name.
            return False
        narrows = self._own < pairs  # As a further filter does.
        return not any(n == "id" or (not narrows and IDENTITY.fullmatch(n)) for n in names(added))
