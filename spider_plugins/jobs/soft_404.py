"""Finds pages that answer 200 but are the site's "not found" page, by asking for a made-up URL."""

import hashlib
import re
from urllib.parse import unquote

from spider_base.plugin import (
    Crawl,
    Kind,
    Options,
    Outcome,
    Page,
    Role,
    Summary,
)
from spider_base.urls import folder_of, origin_of

MADE_UP = "mini-spider-expects-404-7f3a9c"
REASON = 'looks like the site\'s "not found" page'
_MOST_WORDS = 5000  # No such page has more, and comparing long pages would cost time.


def setup(spider: Crawl, options: Options) -> None:
    probes: dict[str, str] = {}  # origin -> its made-up URL
    honest: set[str] = set()  # Origins that answer it with an error.

    @spider.on_response
    def take_print(page: Page) -> None:
        origin = _realm(page.url)
        if page.url.endswith(MADE_UP):
            if page.status >= 400:
                honest.add(origin)
            page.notes["_not_found"] = page.location or _fingerprint(page)
            page.reject("a made-up URL")
        elif page.in_scope and not page.failure:
            is_route = "#" in origin
            if (page.is_seed or is_route) and page.is_html and origin not in probes:
                probes[origin] = (origin if is_route else folder_of(page.url)) + MADE_UP
                spider.add_urls([probes[origin]], guess=True)
            if origin not in honest and page.is_html and not page.is_seed:
                page.notes["_print"] = _fingerprint(page)

    @spider.on_review
    def compare(_: Summary) -> None:
        results = spider.results
        answers = {
            _realm(probe.url): probe.notes.get("_not_found")
            for probe in results.where(role=Role.GUESS, guesses=True)
            if probe.url.endswith(MADE_UP) and (probe.status or 400) < 400
        }
        lookalikes = [
            result.url
            for result in (results.where(Outcome.OK, Outcome.REDIRECT) if answers else ())
            if (answer := answers.get(_realm(result.url)))
            and answer == (result.location or result.notes.get("_print"))
            and not result.is_seed
            and not result.url.startswith(f"{answer}index.")
        ]
        for url in lookalikes:
            results.amend(url, Outcome.UNVERIFIED, REASON)


def _realm(url: str) -> str:
    """What has one "not found" page: an origin, or the #/routes of one page."""
    route = re.match("[^#]*#(!/?|/)", url)
    return route[0] if route else origin_of(url)


def _fingerprint(page: Page) -> str | None:
    """A digest of the words shown, less those that echo the URL or hold an id or a time."""
    if not page.is_html:
        return None
    words = page.scan().text.split(maxsplit=_MOST_WORDS)
    if len(words) > _MOST_WORDS:
        return None
    name = unquote(page.url.partition("?")[0].rstrip("/").rpartition("/")[2])
    # Runs of ASCII count as words of their own, since Chinese puts no spaces round an id.
    pieces = re.findall(r"[!-~]+|[^ -~]+", " ".join(words))
    steady = [p for p in pieces if not re.search(r"[/0-9]", p) and p.strip("\"'.,:!") != name]
    pictures = len(page.scan().hrefs.get(Kind.IMAGE, ()))
    return hashlib.sha256(repr((steady, pictures)).encode()).hexdigest() if steady else page.sha256
