"""stores = markdown: the main content of each HTML page, in markdown/HOST/....md."""

import re
from contextlib import suppress
from pathlib import Path

from spider_base.markup.markdown import has_match
from spider_base.plugin import (
    DEPARTURES,
    Crawl,
    Mode,
    Options,
    Outcome,
    Page,
    PageError,
    Request,
    Role,
    Summary,
)
from spider_base.text import json_line
from spider_plugins.records.kept import tell_of_misses


def setup(spider: Crawl, options: Options) -> None:
    config = spider.config
    for key, text in options.items():
        try:
            if key.lower() != "content":
                raise ValueError("unknown key; the only one is content")
            has_match("", text)
        except ValueError as error:
            raise config.error(f"[markdown] {key}", error) from None
    if content := next(iter(options.values()), None):
        _choose_content(spider, content)
    if (
        config.conf
        and config.job == "snapshot"
        and not ("markdown" in config.stores or config.named("plugin"))
    ):
        spider.log.warning("[markdown] writes nothing without stores = markdown")
    if "markdown" in config.stores:
        spider.add_store(store := MarkdownStore(spider))
        spider.on_finish(store.finish)
    if config.stores == ("markdown",):
        spider.on_request(_leave_images)


def _choose_content(spider: Crawl, selector: str) -> None:
    misses = {"content": selector}

    @spider.on_page
    def choose(page: Page) -> None:
        page.content_selector = selector
        if misses and page.is_html and has_match(page.text, selector):
            misses.clear()

    @spider.on_finish
    def tell(summary: Summary) -> None:
        if spider.mode is not Mode.RESUME:
            tell_of_misses(summary, "markdown", misses)


def _leave_images(request: Request) -> None:
    if request.task.role & Role.IMAGE and not request.task.role & Role.PAGE:
        raise PageError("an image, which Markdown only links to", Outcome.SKIPPED)


class MarkdownStore:
    thread_safe = True

    def __init__(self, spider: Crawl) -> None:
        self._spider = spider

    def _name(self, url: str) -> str:
        name = self._spider.name_for(url, "text/html")
        return "markdown/" + re.sub(r"(?<!\.htm)\.html$", "", name) + ".md"

    def save(self, page: Page) -> None:
        if not (page.is_html and page.in_scope):
            return
        output, name = self._spider.output, self._name(page.url)
        head = f"---\nurl: {json_line(page.url)}title: {json_line(page.scan().title)}---\n\n"
        content = (head + page.markdown).encode(errors="replace")
        with suppress(OSError):
            if Path(output.file(name)).read_bytes() == content:
                return
        output.write(name, content)

    def finish(self, summary: Summary) -> None:
        spider = self._spider
        with spider.output.writing():
            for result in spider.results.where(change=DEPARTURES):
                Path(spider.output.file(self._name(result.url))).unlink(missing_ok=True)
        if spider.config.stores == ("markdown",):  # Nothing else was kept.
            summary.figures.pop("saved", None)
            summary.figures.pop("unchanged", None)
        count = sum(1 for _ in (spider.output.path / "markdown").rglob("*.md"))
        summary.figures["in markdown/"] = f"{count:,}"
