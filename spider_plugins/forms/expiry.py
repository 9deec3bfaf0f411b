"""Tells when the session in the user's own cookies has ended, which no login of ours can cure.

A page that was open, and now shows a password field, does not replace its saved copy.
"""

from spider_base.plugin import Crawl, Options, Outcome, Page, Summary
from spider_base.text import counted
from spider_base.urls import target_of
from spider_plugins.forms.walls import LOGIN_URL, leads_to_login

_OPEN = "_open"  # A note: the page asked for no password.


def setup(spider: Crawl, options: Options) -> None:
    closed: dict[str, bool] = {}  # URL -> whether an earlier crawl found it open.

    @spider.on_response
    def watch(page: Page) -> None:
        if not page.in_scope or LOGIN_URL.search(target_of(page.url)):
            return
        was_open = bool(page.previous and _OPEN in page.previous.notes and not spider.config.fresh)
        if leads_to_login(page) or (was_open and page.status in (401, 403)):
            closed[page.url] = was_open
        elif page.is_html and page.size is not None and not page.failure:
            if len(page.scan().values('input[type="password" i]::attr(type)')[0]) != 1:
                page.notes[_OPEN] = True
            elif was_open:
                closed[page.url] = True
                page.reject("asks for a login", Outcome.UNVERIFIED)

    @spider.on_finish
    def summarize(summary: Summary) -> None:
        table = summary.table("Closed in spite of the cookies", "URL", problem=True)
        for url in sorted(closed):
            table.add(url)
        opened = (
            sum(_OPEN in each.notes for each in spider.results.where(has_notes=True))
            if closed
            else 0
        )
        if (any(closed.values()) or len(closed) > opened) and not summary.error:
            summary.status = 3
            summary.error = (
                f"the session seems to have ended: the site asks for a login on "
                f"{counted(len(closed), 'page')}, such as {min(closed)}. Export the cookies again, "
                "or leave those out with ignore_urls"
            )
