"""sitemaps = yes: tells of each sitemap that was named, but has led to no page."""

from spider_base.markup.formats import Format, identify
from spider_base.plugin import Crawl, Kind, Options, Outcome, Page, Reason, Result, Role, Summary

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
        table = summary.table("Sitemaps that gave nothing", "URL", "Reason", "Source", problem=True)
        for result in spider.results.where(role=Role.SITEMAP | Role.SEED):
            is_named = result.task.role & (Role.SITEMAP | Role.GUESS) == Role.SITEMAP
            is_wanted = (is_named and not result.task.trail) or _IS_SITEMAP in result.notes
            if is_wanted and not summary.ended_by and (reason := _lack(spider, result)):
                table.add(result.url, reason, result.referrer)
        if table.total and spider.config.job == "warm":
            summary.status = summary.status or 1


def _lack(spider: Crawl, result: Result) -> str | None:
    end = spider.results.end_of(result)
    if end.outcome is not Outcome.OK:
        return None if end.cause is Reason.IGNORED else end.reason
    if _IS_SITEMAP not in end.notes:
        return f"it is no sitemap, but {end.content_type}"
    found = end.links.found
    is_a_part = result.referrer and not result.referrer.endswith("/robots.txt")
    if is_a_part or result.is_guess or Kind.SITEMAP in found:
        return None  # An index often lists empty parts.
    if not (listed := found.get(Kind.LISTED)):
        return "it lists no page"
    if not any(map(spider.in_scope, listed)):
        return f"it lists only pages out of scope, such as {next(iter(listed))}"
    return None
