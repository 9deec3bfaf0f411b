"""The data of the whole crawl, from its results."""

from collections.abc import Iterator
from typing import Any

from spider_base.plugin import PERMANENT, Change, Crawl, Outcome, Reason, Result, Summary

ITEM = "_item"  # The note of a plain [extract].
_NO_PAGE = Outcome.BROKEN, Outcome.UNVERIFIED, Outcome.REDIRECT


def check_field(name: str, text: str) -> None:
    """Raises ValueError."""
    from spider_base.markup.select import selector  # Most crawls never load lxml.

    if name == "url":
        raise ValueError("the name url is taken by the page's own")
    selector(text)


def noted(spider: Crawl, summary: Summary, note: str) -> Iterator[tuple[str, Any]]:
    """Each URL with that note. A page that a refresh has failed on, or not reached, keeps it."""
    results = spider.results
    for result in results.where(Outcome.OK, *_NO_PAGE, guesses=True):
        value = result.notes.get(note)
        if value is None and (earlier := _stand_in(spider, result)):
            value = earlier.notes.get(note)
        if value is not None:
            yield result.url, value
    for earlier in results.only_earlier() if has_gaps(spider, summary) else ():
        now, value = results.get(earlier.url), earlier.notes.get(note)
        is_open = now is None or now.cause is Reason.NOT_REACHED
        if value and is_open and earlier.change != Change.GONE and spider.in_scope(earlier.url):
            yield earlier.url, value


def has_gaps(spider: Crawl, summary: Summary) -> bool:
    """Whether pages that the crawl has not come to may still be there."""
    return bool(summary.ended_by or summary.error) or any(
        _stand_in(spider, each) or (not each.is_guess and (each.is_failure or each.is_refused))
        for each in spider.results.where(*_NO_PAGE, guesses=True)
        if each.in_scope
    )


def _stand_in(spider: Crawl, result: Result) -> Result | None:
    """The last good result of a page that has failed, or that redirects for the time being."""
    has_left = result.status in (404, 410, *PERMANENT) and result.outcome is not Outcome.UNVERIFIED
    if result.outcome is Outcome.OK or has_left:
        return None
    earlier = spider.results.earlier(result.url)
    return earlier if earlier and earlier.change != Change.GONE else None


def tell_of_misses(summary: Summary, section: str, selectors: dict[str, str]) -> None:
    if not (summary.ended_by or summary.error):
        title = f"[{section}] has selectors that matched nothing"
        table = summary.table(title, "Key", "Selector", problem=True)
        for key, text in selectors.items():
            table.add(key, text)
