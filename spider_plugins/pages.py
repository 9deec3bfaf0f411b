"""`Spider.pages()`: hands each page to the caller's loop, and goes on with it when that is done."""

from collections.abc import Callable, Iterator

from spider_base.plugin import (
    Crawl,
    Page,
)
from spider_plugins.handoff import Handoff


def iterate(spider: Crawl, run: Callable[[], object], *, assets: bool) -> Iterator[Page]:
    handoff: Handoff[Page] = Handoff()

    @spider.on_page
    def hand_over(page: Page) -> None:
        if (assets or page.is_html or not page.is_asset) and not handoff.give(page):
            page.reject("not wanted any more")
            page.ask_again()  # So it stays waiting, for a run that resumes.

    return handoff.take_all(run, spider.stop)
