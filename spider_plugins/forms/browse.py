"""A few requests outside the table, as a browser makes them for a form: redirects are followed."""

import time
from contextlib import closing

from spider_base.errors import CrawlError, PageError
from spider_base.fetch.client import Client
from spider_base.frontier.scope import MAX_HOPS
from spider_base.markup.formats import Format
from spider_base.page import Page
from spider_base.urls import origin_of, twins_of
from spider_base.values import Task
from spider_plugins.forms.fill import Submission

_MAX_SIZE = 8 * 1024 * 1024


def browse(
    client: Client, submission: Submission, interval: float, source: str | None = None
) -> Page:
    """The page at the end. Errors name no more than an origin, as a query may hold a password."""
    for _ in range(MAX_HOPS):
        request = submission.apply(client.request(Task(submission.url, referrer=source)))
        if source and submission.data is not None:
            request.headers["Origin"] = origin_of(source)
        try:
            with closing(client.send(request)) as response:
                page = Page.of(request, response)
                page.content = b"" if page.location else response.start(_MAX_SIZE)
        except PageError as error:
            raise CrawlError(f"{origin_of(submission.url)}: {error.reason}") from None
        time.sleep(interval)
        if page.location is None:
            page.media_type, page.format = "text/html", Format.HTML
            return page
        # A 307 repeats the POST, but its values go to no other site.
        repeats = page.status in (307, 308) and origin_of(page.location) in twins_of(page.url)
        submission = (
            submission._replace(url=page.location) if repeats else Submission(page.location)
        )
    raise CrawlError(f"{origin_of(submission.url)}: too many redirects")
