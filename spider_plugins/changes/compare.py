"""Tells pages whose text has changed from those that were only touched, and finds gone ones."""

import hashlib
import re
from pathlib import Path

from spider_base.markup.scan import Scan, scan
from spider_base.plugin import (
    DRAWN,
    LARGE_BODY,
    Change,
    Crawl,
    Mode,
    Options,
    Page,
    Reason,
    Result,
    Role,
    Summary,
)
from spider_base.urls import matches
from spider_plugins.changes.editions import edition_of, is_html
from spider_plugins.duplicates.params import Cleaner

DIFFERENCES = "_differences"  # A note: the passages in which the page differs from the last.
_DIGEST = "_text"  # A note, where the old text is not compared word by word.
_STAMP = re.compile(rb"<(updated|lastBuildDate|pubDate|lastmod)>[^<]*+")  # Often just the time now.
_VERSIONED = re.compile(r"(?i)[^?]*\.(css|m?js|json|png|jpe?g|gif|svg|webp|ico|woff2?)\?")
_FEED_TYPE = re.compile(r"(/|rss\+|atom\+|rdf\+)xml$")


def setup(spider: Crawl, options: Options) -> None:
    config = spider.config

    @spider.on_response
    def compare(page: Page) -> None:
        is_feed = _FEED_TYPE.search(page.media_type) and (page.size or 0) < LARGE_BODY
        if not (page.is_html or is_feed) or page.failure or not page.is_new:
            return
        if "files" not in config.stores or not page.is_html:
            _compare_digests(page)
        elif page.previous and _may_differ(page, page.previous):
            _compare_texts(spider, page)

    @spider.on_idle
    def ask_for_unlinked(_: Crawl) -> None:
        """What was saved and has lost its links may be gone, or hidden behind a notice."""
        results, clean = spider.results, Cleaner(config).clean
        if spider.mode is Mode.START or (
            config.is_shallow  # The links may be there, beyond it.
            and any(each.cause is Reason.TOO_DEEP for each, _ in results.totals())
        ):
            return
        urls = [
            each.url
            for each in results.only_earlier()
            if _is_still_wanted(spider, each) and clean(each.url) == each.url
            if not results.get(each.url)
        ]
        if any(map(_VERSIONED.match, urls)):  # style.css?v=1 is not missed once there is a ?v=2.
            linked = {each.url.partition("?")[0] for each in results.where(role=Role.ASSET)}
            urls = [u for u in urls if not (_VERSIONED.match(u) and u.partition("?")[0] in linked)]
        spider.add_urls(urls, guess=True)

    @spider.on_finish
    def summarize(summary: Summary) -> None:
        changes = summary.changes
        if spider.mode is not Mode.REFRESH and not changes.keys() - {Change.NEW}:
            return
        told = [Change.NEW, Change.CHANGED, Change.GONE] + [Change.MOVED] * bool(changes["moved"])
        counts = (f"{changes[kind]:,} {kind}" for kind in told)
        touched = changes[Change.TOUCHED]
        remark = f"Since the last snapshot: {', '.join(counts)}."
        remark += f" In {touched:,} more, only the markup differs." if touched else ""
        summary.remarks.append(remark)
        table = summary.table("Changes", "URL", "Change", "File")
        for result in spider.results.where(change=told):
            table.add(result.url, result.change, result.path)
        if config.output_directory and config.job == "snapshot":
            from spider_plugins.changes.report import render

            page = render(spider, summary, remark)
            spider.output.write("changes.html", page.encode(errors="replace"))
            summary.pages_to_open += ["changes.html"] * bool(table.total)


def _is_still_wanted(spider: Crawl, saved: Result) -> bool:
    pattern = spider.config.follow_url
    if pattern and is_html(saved) and not matches(pattern, saved.url):
        return False
    return saved.change != Change.GONE and "#" not in saved.url and spider.in_scope(saved.url)


def _may_differ(page: Page, previous: Result) -> bool:
    drawn = page.notes.get(DRAWN)
    if drawn and not page.rendered:  # This time it could not be drawn.
        return False
    return previous.sha256 != page.sha256 or drawn != previous.drawn


def _texts(found: Scan) -> str:
    """All its words, and then those that are hidden, since showing them is a change too."""
    [hidden] = found.values(':is([hidden], [style*="none" i]) ::text')
    return " ".join([found.text, *" ".join(hidden).split()])


def _compare_digests(page: Page) -> None:
    content = _texts(page.scan()).encode() if page.is_html else _STAMP.sub(b"", page.body)
    digest = page.notes[_DIGEST] = hashlib.sha256(content).hexdigest()[:32]
    if earlier := page.previous and page.previous.notes.get(_DIGEST):
        page.reads_the_same = earlier == digest


def _compare_texts(spider: Crawl, page: Page) -> None:
    if not (old := edition_of(Path(spider.output.file("")), page.previous)):
        return
    if _texts(scan(old.body, old.content_type)) == _texts(page.scan()):  # Far quicker than trees.
        page.reads_the_same = True
        return
    from spider_base.markup.tree import shown_lines
    from spider_plugins.changes.words import passages

    if found := passages(old.lines(), shown_lines(page.tree)):
        page.notes[DIFFERENCES] = found
    page.reads_the_same = not found
