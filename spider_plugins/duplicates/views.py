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
from spider_plugins.duplicates.queries import (
    CONTENT,
    IDENTITY,
    PAGE_SIZE,
    PAGING,
    Pairs,
    names,
    split,
)

_SPECIAL = "Special|Spezial|Spécial|Especial|Speciale|Speciaal|Specjalna|Служебная|特別|特殊"
_TOOLS = [
    # MediaWiki, DokuWiki, PmWiki, MoinMoin and Trac.
    r"[?&;](action|do)=(edit|diff|purge|revisions|backlink|export_\w+)(&|;|$)",
    r"(/wiki/[^?/]*+[^?]{0,200}\?|[?&]title=[^&]*+&)action=(history|info|raw|watch)(&|$)",
    r"[?&](oldid=|veaction=|redlink=|mobileaction=)",
    rf"(/|[?&]title=)({_SPECIAL}):(?!MyLanguage/|FilePath/|Redirect/)[^/]",
    # Print views, and WordPress's forms for a reply.
    r"[?&;](print(able)?=(1|yes|true|print)|(action|view|do)=print(page|view)?)(&|;|$)",
    r"[?&]replytocom=",
    # Cloudflare's stand-in for an email address.
    r"/cdn-cgi/l/",
    # phpBB and Drupal.
    r"/(posting|ucp)\.php\?mode=|/node/\d+/(edit|revisions)(\?|$)|/comment/reply/",
    # A login that is told where to go back to has a URL for each page.
    r"/wp-login\.php|/customer/account/login/|[?&;](action|do)=(login|register)(&|;|$)",
    r"/(log|sign)[-_]?in(\.\w+|/)?\?(.{0,500}&)?\w*(next|redir|return|destination|back(?!g)|continue)\w*=",
]
_FRONT_SCRIPT = re.compile(r"/(index|default|main)\.(php|aspx?|jsp|cgi|cfm)$")
_NEXT = re.compile(r"(?i)(?!.*(month|week|day|year))\W*(next|older|more|weiter|suivant|下一页)")
_DATE = re.compile(r"(?i).*(month|week|day|year|date|cal|time).*|[dmy]+")
_PART = re.compile(r"[?&](?:p|pid|post|post_id|msg)=(\d++)(?:&[^#]{0,200})?#(?P<id>\D{0,20}\1)$")
_NOFOLLOW = '[rel~="nofollow" i]'
_ONWARD = ':is([rel~="next" i], [rel~="prev" i], [rel~="previous" i])'


def setup(spider: Crawl, options: Options) -> None:
    spider.set_policy(tools=re.compile("|".join(_TOOLS)))
    views_of = partial(_Views, clean=Cleaner(spider.config).clean)

    def mark(link: Link, page: Page) -> Link:
        if link.kind is not Kind.PAGE or not page.is_html or "#" in link.url:
            return link
        is_same_path = link.url.partition("?")[0] == page.url.partition("?")[0]
        is_view = is_same_path and page.memo(views_of).is_view(split(link.url)[1], link.text)
        return link.replace(kind=Kind.VIEW) if is_view and link not in page.followed else link

    spider.on_link(mark, marks="?")


class _Views:
    """What one page says of the URLs with its own path."""

    def __init__(self, page: Page, clean: Callable[[str], str]) -> None:
        self._page, self._clean, scan = page, clean, page.scan()
        self._path, self._own = split(page.url)
        selectors = f"a{_NOFOLLOW}", f"a:not({_NOFOLLOW})", _ONWARD
        marked, plain, onward = scan.values(*(f"{each}::attr(href)" for each in selectors))
        self._nofollow = self._queries(marked) - self._queries(plain)
        self._canonical = self._queries([scan.canonical] if scan.canonical else [])
        if _FRONT_SCRIPT.search(self._path):  # Such a site often gives all pages one canonical.
            self._canonical.discard(frozenset())
        self._own_parts = self._queries(_links_to_parts(page, [*marked, *plain]))
        self._paging = {
            name for pairs in self._queries(onward) for name in names(pairs ^ self._own)
        }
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

    def _turns_the_page(self, pairs: Pairs, text: str) -> bool:
        changed = names(pairs ^ self._own)
        others = {name for name in changed if not self._is_paging(name)}
        if others != changed and all(map(PAGE_SIZE.fullmatch, others)):
            return True
        if len(changed) != 1 or len(pairs) != len(names(pairs)) or _DATE.fullmatch(min(changed)):
            return False
        # Under any other name, the link's text tells. A filter's numbers rarely start at 2.
        is_number = text == "2" or (text.isdecimal() and changed <= names(self._own))
        return is_number or bool(_NEXT.match(text))

    def is_view(self, pairs: Pairs, text: str) -> bool:
        if pairs in self._canonical:
            return False
        if pairs in self._own_parts:
            return True
        if pairs not in self._nofollow and self._extra.isdisjoint(names(pairs)):
            return False
        telling = CONTENT if self._own < pairs else IDENTITY  # A further filter may be a brand_id.
        is_other = any(map(telling.fullmatch, names(pairs - self._own)))
        return not (is_other or self._turns_the_page(pairs, text))


def _links_to_parts(page: Page, hrefs: list[str]) -> list[str]:
    """Such as a forum's ?p=123#p123, where this very page has that post."""
    found = [match for href in hrefs if (match := _PART.search(href))]
    ids = set(page.scan(anchors=True).anchors) if found else ()
    return [match.string for match in found if match["id"] in ids]
