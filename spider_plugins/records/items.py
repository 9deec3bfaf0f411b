"""[extract]: items.jsonl. A page's item is kept with its result, so it is written exactly once."""

from collections.abc import Iterator
from typing import Any

from spider_base.markup.tree import selector
from spider_base.plugin import Change, Crawl, Options, Outcome, Page, Reason, Summary
from spider_base.text import json_line


def setup(spider: Crawl, options: Options) -> None:
    config = spider.config
    for name, text in options.items():
        try:
            if name == "url":
                raise ValueError("the name url is taken by the page's own")
            selector(text)
        except ValueError as error:
            raise config.error(f"[extract] {name}", error) from None

    @spider.on_page
    def extract(page: Page) -> None:
        if page.is_html and page.in_scope and config.saves(page.url):
            page.notes["_item"] = {name: page.select(text) for name, text in options.items()}

    @spider.on_finish
    def write(summary: Summary) -> None:
        if summary.error or not config.output_directory:
            return
        count = 0
        with spider.output.text_file("items.jsonl") as file:
            for url, item in _items(spider, summary):
                if item is not None and item.keys() == options.keys():
                    file.write(json_line({"url": url} | item))
                    count += 1
        summary.figures["items"] = f"{count:,}"


def _items(spider: Crawl, summary: Summary) -> Iterator[tuple[str, Any]]:
    """A page that a refresh has failed on, or has not reached, keeps its item."""
    results = spider.results
    for result in results.where(Outcome.OK, Outcome.BROKEN, Outcome.UNVERIFIED):
        item = result.notes.get("_item")
        if item is None and result.reason and result.change != Change.GONE:
            earlier = results.earlier(result.url)
            item = earlier and earlier.notes.get("_item")
        yield result.url, item
    for earlier in results.only_earlier() if summary.ended_by else ():
        now = results.get(earlier.url)
        if spider.in_scope(earlier.url) and (now is None or now.cause is Reason.NOT_REACHED):
            yield earlier.url, earlier.notes.get("_item")
