"""[extract]: items.jsonl, with a line for each page and a list of strings for each field."""

from spider_base.plugin import Crawl, Options, Page, Summary
from spider_base.text import json_line
from spider_plugins.records.kept import ITEM, check_field, noted, tell_of_misses


def setup(spider: Crawl, options: Options) -> None:
    config = spider.config
    for name, text in options.items():
        try:
            check_field(name, text)
        except ValueError as error:
            raise config.error(f"[extract] {name}", error) from None

    @spider.on_page
    def extract(page: Page) -> None:
        if page.is_html and page.in_scope and config.saves(page.url):
            page.notes[ITEM] = {name: page.select(text) for name, text in options.items()}

    @spider.on_finish
    def write(summary: Summary) -> None:
        if summary.error or not config.output_directory:
            return
        count, misses = 0, dict(options)
        with spider.output.text_file("items.jsonl") as file:
            for url, item in noted(spider, summary, ITEM):
                if item.keys() == options.keys():
                    file.write(json_line({"url": url} | item))
                    count += 1
                    misses = {name: text for name, text in misses.items() if not item[name]}
        summary.figures["items"] = f"{count:,}"
        tell_of_misses(summary, "extract", misses)
