"""Tells when redirects have kept the crawl from the site: to a login, a notice or one place.

Each such redirect is a fine answer by itself, so only the whole crawl shows it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from urllib.parse import unquote

from spider_base.plugin import PERMANENT, Change, Crawl, Options, Outcome, Result, Role, Summary
from spider_base.urls import target_of
from spider_plugins.forms.walls import is_way_to_login

REASON = "all saved pages now redirect to one place"
_MAINTENANCE = re.compile(r"(?i)/(under.?)?maintenance(.?mode)?(\.\w+|/)?(\?|$)")
_LEAST_LOST, _LEAST_TOLD = 3, 5  # Redirects to one place, before they mean anything.
_FEW_PAGES = 10  # A login page may link to its terms, its help and the like.


def setup(spider: Crawl, options: Options) -> None:
    @spider.on_review
    def review(summary: Summary) -> None:
        lost, passing = Counter[str](), Counter[str]()
        for result in _redirects(spider):
            if _was_a_page(spider, result):
                lost[_place_of(result)] += 1
            if result.status not in PERMANENT and result.is_page and result.in_scope:
                passing[_place_of(result)] += 1
        error = _keep_saved_pages(spider, lost) or _wall(spider) or _notice(spider, passing)
        summary.error = summary.error or error
        for place, count in passing.most_common(1):
            if count >= _LEAST_TOLD:
                summary.remarks.append(f"{count:,} URLs gave no page, but redirect to {place}")


def _keep_saved_pages(spider: Crawl, lost: Counter[str]) -> str | None:
    """A parked domain or an outage must not take the place of the last good copy."""
    if lost.total() < _LEAST_LOST or spider.config.fresh:
        return None
    [(place, count)] = lost.most_common(1)
    others = (each for each in _pages(spider) if each.url != place)
    if count < _LEAST_LOST or any(_was_a_page(spider, each) for each in others):
        return None
    for url in [each.url for each in _redirects(spider) if _place_of(each) == place]:
        spider.results.amend(url, Outcome.UNVERIFIED, REASON)
    return (
        f"{count:,} saved pages now redirect to {place}. Their copies are kept. "
        "If the site has really changed so, run with --fresh."
    )


def _wall(spider: Crawl) -> str | None:
    """Why the site was not seen, if each seed leads to a login or a notice, and to little else."""
    cause = None
    for seed in spider.config.seeds.urls:
        end = spider.results.final(seed)
        if not (cause := end and _why_closed(spider, seed, end.url)):
            return None
    return None if _has_more_pages_than(spider, _FEW_PAGES) else cause


def _why_closed(spider: Crawl, seed: str, end: str) -> str | None:
    if _MAINTENANCE.search(end) and not _MAINTENANCE.search(seed):
        return _try_later(end)
    if is_way_to_login(seed, end, is_for_good=True) and "login" not in spider.config.sections:
        cure = "give it a [login] section, or a fresh cookies_file"
        return f"the site asks for a login at {end.partition('?')[0]}; {cure}"
    return None


def _notice(spider: Crawl, passing: Counter[str]) -> str | None:
    """The same, if the site has closed in the middle of the crawl."""
    for place, count in passing.most_common(1):
        is_many = count >= _LEAST_TOLD and _MAINTENANCE.search(place)
        if is_many and not _has_more_pages_than(spider, count):
            return _try_later(place)
    return None


def _try_later(notice: str) -> str:
    return f"the site redirects to {notice}. Try again later."


def _redirects(spider: Crawl) -> Iterator[Result]:
    return spider.results.where(Outcome.REDIRECT, guesses=True)


def _pages(spider: Crawl) -> Iterator[Result]:
    return (each for each in spider.results.where(Outcome.OK, role=Role.PAGE) if each.in_scope)


def _has_more_pages_than(spider: Crawl, count: int) -> bool:
    return any(islice(_pages(spider), count, None))


def _was_a_page(spider: Crawl, result: Result) -> bool:
    saved = spider.results.earlier(result.url)
    return bool(saved and saved.change != Change.GONE and "html" in (saved.content_type or ""))


def _place_of(redirect: Result) -> str:
    """Where it leads, less a query that only says where it came from."""
    path, _, query = (location := redirect.location or "").partition("?")
    return path if unquote(target_of(redirect.url)) in unquote(unquote(query)) else location
