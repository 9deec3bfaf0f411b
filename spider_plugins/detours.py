"""Tells when redirects have kept the crawl from the site: to a login, a notice or one place.

Each such redirect is a fine answer by itself, so only the whole crawl shows it.
"""

import re
from collections import Counter
from urllib.parse import unquote

from spider_base.plugin import PERMANENT, Change, Crawl, Options, Outcome, Result, Role, Summary
from spider_base.urls import target_of
from spider_plugins.forms.walls import is_way_to_login

REASON = "most saved pages now redirect to one place"
_MAINTENANCE = re.compile(r"(?i)/(under.?)?maintenance(.?mode)?(\.\w+|/)?(\?|$)")
_LEAST_LOST, _LEAST_TOLD = 3, 5  # Redirects to one place, before they mean anything.


def setup(spider: Crawl, options: Options) -> None:
    config = spider.config

    @spider.on_review
    def review(summary: Summary) -> None:
        lost, passing, logins = Counter[str](), Counter[str](), list[str]()
        for result in spider.results.where(Outcome.REDIRECT, guesses=True):
            if _was_a_page(spider, result):
                lost[_place_of(result)] += 1
            if result.status not in PERMANENT and result.is_page and result.in_scope:
                passing[_place_of(result)] += 1
            if result.url in config.seeds.urls:
                end = spider.results.end_of(result).url
                logins += [end] * is_way_to_login(result.url, end, result.status)
        for place, count in lost.most_common(1):
            if count >= _LEAST_LOST and not config.fresh:
                _guard_saved_pages(spider, summary, place, count)
        if len(logins) == len(config.seeds.urls) and "login" not in config.sections:
            summary.error = summary.error or (
                f"the site asks for a login at {logins[0].partition('?')[0]}; "
                "give it a [login] section, or a fresh cookies_file"
            )
        for place, count in passing.most_common(1):
            _tell_of_passing(spider, summary, place, count)


def _tell_of_passing(spider: Crawl, summary: Summary, place: str, count: int) -> None:
    is_many = count >= _LEAST_TOLD
    if _MAINTENANCE.search(place) and (is_many or _takes_all_seeds(spider, place)):
        summary.error = summary.error or f"the site redirects to {place}. Try again later."
    elif is_many and not summary.error:
        summary.remarks.append(f"{count:,} URLs gave no page, but redirect to {place}")


def _takes_all_seeds(spider: Crawl, place: str) -> bool:
    ends = map(spider.results.final, spider.config.seeds.urls)
    return all(end and end.referrer and end.url.startswith(place) for end in ends)


def _was_a_page(spider: Crawl, result: Result) -> bool:
    earlier = spider.results.earlier(result.url)
    return bool(
        earlier and earlier.change != Change.GONE and "html" in (earlier.content_type or "")
    )


def _place_of(redirect: Result) -> str:
    """Where it leads, less a query that only says where it came from."""
    path, _, query = (location := redirect.location or "").partition("?")
    return path if unquote(target_of(redirect.url)) in unquote(unquote(query)) else location


def _guard_saved_pages(spider: Crawl, summary: Summary, place: str, count: int) -> None:
    """A parked domain or an outage must not take the place of the last good copy."""
    results = spider.results
    served = sum(_was_a_page(spider, each) for each in results.where(Outcome.OK, role=Role.PAGE))
    if count <= served:
        return
    redirects = results.where(Outcome.REDIRECT, guesses=True)
    for url in [each.url for each in redirects if _place_of(each) == place]:
        results.amend(url, Outcome.UNVERIFIED, REASON)
    summary.error = summary.error or (
        f"{count:,} saved pages now redirect to {place}. Their copies are kept. "
        "If the site has really changed so, run with --fresh."
    )
