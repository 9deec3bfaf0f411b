"""The data of the whole crawl, from its results."""

from collections.abc import Iterator
from typing import Any

from spider_base.plugin import Change, Crawl, Outcome, Reason, Summary

ITEM = "_item"  # The note of a plain [extract].


def check_field(name: str, text: str) -> None:
    """Raises ValueError."""
    from spider_base.markup.select import selector  # Most crawls never load lxml.

    if name == "url":
        raise ValueError("the name url is taken by the page's own")
    selector(text)


def noted(spider: Crawl, summary: Summary, note: str) -> Iterator[tuple[str, Any]]:
    """Each URL with that note. A page that a refresh has failed on, or not reached, keeps it."""
    results, has_gaps = spider.results, bool(summary.ended_by or summary.error)
    for result in results.where(Outcome.OK, Outcome.BROKEN, Outcome.UNVERIFIED):
        has_gaps |= result.in_scope and (result.is_failure or result.is_refused)
        value = result.notes.get(note)
        if value is None and result.reason and result.status not in (404, 410):
            earlier = results.earlier(result.url)
            is_there = earlier and earlier.change != Change.GONE
            value = earlier.notes.get(note) if earlier and is_there else None
        if value is not None:
            yield result.url, value
    for earlier in results.only_earlier() if has_gaps else ():
        now, value = results.get(earlier.url), earlier.notes.get(note)
        is_open = now is None or now.cause is Reason.NOT_REACHED
        if value and is_open and earlier.change != Change.GONE and spider.in_scope(earlier.url):
            yield earlier.url, value


def tell_of_misses(summary: Summary, section: str, selectors: dict[str, str]) -> None:
    if not (summary.ended_by or summary.error):
        title = f"[{section}] has selectors that matched nothing"
        table = summary.table(title, "Key", "Selector", problem=True)
        for key, text in selectors.items():
            table.add(key, text)
