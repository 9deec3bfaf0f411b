"""sitemaps = yes: tells of each sitemap that was named, but is not whole or has led to no page."""

import re
from collections.abc import Iterator

from spider_base.markup.formats import Format, identify
from spider_base.plugin import Crawl, Kind, Options, Outcome, Page, Reason, Result, Role, Summary

_NAME = re.compile(r"(?i)sitemap[^/]*\.xml(\.gz)?$")
_IS_SITEMAP = "_is_sitemap"  # A note.


def setup(spider: Crawl, options: Options) -> None:
    @spider.on_response
    def note(page: Page) -> None:
        if page.is_seed and page.size and page.format is Format.OTHER and "xml" in page.media_type:
            as_named = page.task._replace(role=Role.SITEMAP)  # So a feed as a seed is one too.
            page.format = identify(as_named, page.content_type, page.body)[1]
        if page.format is Format.SITEMAP:
            page.notes[_IS_SITEMAP] = True

    @spider.on_finish
    def tell(summary: Summary) -> None:
        table = summary.table("Sitemaps that failed", "URL", "Reason", "Source", problem=True)
        for result in spider.results.where(role=Role.SITEMAP | Role.SEED, guesses=True):
            may_exist = result.outcome is Outcome.UNVERIFIED or (result.status or 0) >= 500
            is_named = result.task.role & Role.SITEMAP and (may_exist or not result.is_guess)
            is_a_seed = result.is_seed and (_IS_SITEMAP in result.notes or _NAME.search(result.url))
            is_wanted = (is_named or is_a_seed) and not result.task.trail and not summary.ended_by
            if is_wanted and (reason := _lack(spider, result)):
                table.add(result.url, reason, result.referrer)
        if table.total and spider.config.job == "warm":
            summary.status = summary.status or 1


def _lack(spider: Crawl, result: Result) -> str | None:
    end = spider.results.end_of(result)
    if end.outcome is not Outcome.OK:
        return None if end.cause is Reason.IGNORED else end.reason
    if _IS_SITEMAP not in end.notes:
        return f"it is no sitemap, but {end.content_type}"
    if result.referrer and not result.referrer.endswith("/robots.txt"):
        return None  # An index often has empty parts, so they are judged together.
    first = dead = None
    for url in _listed(spider, end, {end.url}):
        if not spider.in_scope(url):
            first = first or url
        elif (page := spider.results.final(url)) and page.outcome is Outcome.BROKEN:
            dead = dead or url
        else:
            return None
    if dead:
        return f"it lists only broken pages, such as {dead}"
    return f"it lists only pages out of scope, such as {first}" if first else "it lists no page"


def _listed(spider: Crawl, sitemap: Result, seen: set[str]) -> Iterator[str]:
    found = sitemap.links.found
    yield from found.get(Kind.LISTED, ())
    for url in found.get(Kind.SITEMAP, ()):
        if url not in seen and (part := spider.results.get(url)):
            seen.add(url)
            yield from _listed(spider, spider.results.end_of(part), seen)
