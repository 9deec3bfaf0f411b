"""A few requests outside the table, as a browser makes them for a form: redirects are followed."""

from spider_base.markup.formats import Format
from spider_base.plugin import MAX_HOPS, Crawl, CrawlError, Page, PageError
from spider_base.urls import origin_of, twins_of
from spider_plugins.forms.fill import Submission

_MAX_SIZE = 8 * 1024 * 1024


def browse(spider: Crawl, submission: Submission, source: str | None = None) -> Page:
    """The page at the end. Errors name no more than an origin, as a query may hold a password."""
    for _ in range(MAX_HOPS):
        page = Page(submission.apply(spider.request(submission.url, source)), submission.url)
        if source and submission.data is not None:
            page.request.headers["Origin"] = origin_of(source)
        try:
            with spider.fetcher.send(page.request) as response:
                page.receive(response)
                page.content = b"" if page.location else response.peek(_MAX_SIZE)
        except PageError as error:
            raise CrawlError(f"{origin_of(submission.url)}: {error.reason}") from None
        if page.location is None:
            page.media_type, page.format = "text/html", Format.HTML
            return page
        # A 307 repeats the POST, but its values go to no other site.
        repeats = page.status in (307, 308) and origin_of(page.location) in twins_of(page.url)
        submission = (
            submission._replace(url=page.location) if repeats else Submission(page.location)
        )
    raise CrawlError(f"{origin_of(submission.url)}: too many redirects")
