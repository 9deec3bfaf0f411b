"""[extract]: items.jsonl. A page's item is kept with its result, so it is written exactly once."""

from spider_base.markup.tree import selector
from spider_base.plugin import Change, Crawl, Options, Outcome, Page, Summary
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
            for result in spider.results.where(Outcome.OK, Outcome.BROKEN, Outcome.UNVERIFIED):
                item = result.notes.get("_item")
                if item is None and result.change != Change.GONE and result.reason:
                    # A failed refresh keeps its item.
                    saved = spider.results.earlier(result.url)
                    item = saved and saved.notes.get("_item")
                if item is not None and item.keys() == options.keys():
                    file.write(json_line({"url": result.url} | item))
                    count += 1
        summary.figures["items"] = f"{count:,}"
