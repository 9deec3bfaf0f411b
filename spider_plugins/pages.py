"""`Spider.pages()`: hands each page to the caller's loop, and goes on with it when that is done."""

from collections.abc import Callable, Iterator

from spider_base.plugin import (
    Crawl,
    Page,
)
from spider_plugins.handoff import Fate, Handoff


def iterate(spider: Crawl, run: Callable[[], object], *, assets: bool) -> Iterator[Page]:
    handoff: Handoff[Page] = Handoff()

    @spider.on_page
    def hand_over(page: Page) -> None:
        if not (assets or page.is_html or not page.is_asset):
            return
        fate = handoff.give(page)
        if fate is Fate.UNSEEN:
            page.reject("not wanted any more")
        if fate is not Fate.DONE:
            page.postpone()  # So a run that resumes yields it.

    return handoff.take_all(run, spider.stop)
