"""The files that tell how a crawl went. Lines are in order of URL, so runs can be compared."""

import logging
import os
import re
from contextlib import ExitStack, suppress
from functools import lru_cache
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from spider_base.plugin import (
    Config,
    Crawl,
    Options,
    Outcome,
    Result,
    Summary,
    Task,
)
from spider_base.text import csv_cell, json_line, spreadsheet_cell
from spider_plugins.reports.page import ReportPage

_WRITTEN = (
    "report.html",
    "changes.html",
    "pages.jsonl",
    "items.jsonl",
    "crawled_links.log",
    "error_links.log",
    "broken_links.csv",
    "offline/index.html",
)
_OUR_LOG_LINE = re.compile(rb" INFO \w+: (start|resume|refresh|join|finished)\b")


class _Log(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """A full disk is reported once, by what could not be saved."""


def _refuse_a_strangers_folder(config: Config) -> None:
    """Reports replace files of these names, which is right only where a crawl has written them."""
    folder = config.output_directory or Path()
    with suppress(OSError), open(folder / "spider.log", "rb") as log:
        if _OUR_LOG_LINE.search(log.read(2**20)):
            return
    with suppress(OSError):
        if b"Made by mini_spider" in (folder / "report.html").read_bytes():
            return
    taken = [name for name in _WRITTEN if os.path.exists(folder / name)]
    if taken and not os.path.exists(folder / "crawl.sqlite"):
        cause = f"{folder} holds {taken[0]}, which no crawl has written; move it or choose another"
        raise config.error("output_directory", cause)


def setup(spider: Crawl, options: Options) -> None:
    _refuse_a_strangers_folder(spider.config)

    @spider.on_start
    def open_log(_: Crawl) -> None:
        with spider.output.writing():
            handler = _Log(spider.output.path / "spider.log", "a", 10 * 2**20, 3, "utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        spider.log.addHandler(handler)
        spider.on_close(lambda _: handler.close())
        spider.log.info("%s: %s", spider.config.job, spider.mode)

    @spider.on_result
    def log_fault(result: Result) -> None:
        if result.reason and not result.is_guess:
            source = result.referrer or "the seeds"
            spider.log.info(
                "%s %s: %s (from %s)", result.outcome, result.url, result.reason, source
            )

    @spider.on_report
    def write(summary: Summary) -> None:
        summary.figures.setdefault("broken", f"{summary.outcomes[Outcome.BROKEN]:,}")
        for outcome in (Outcome.UNVERIFIED, Outcome.SKIPPED):
            if summary.outcomes[outcome]:
                summary.figures[outcome] = f"{summary.outcomes[outcome]:,}"
        _write_broken_links(spider)
        page = ReportPage(spider, summary)
        with ExitStack() as stack:
            records = stack.enter_context(spider.output.text_file("pages.jsonl"))
            working = stack.enter_context(spider.output.text_file("crawled_links.log"))
            for result in spider.results.where():
                records.write(line_of(result))
                page.add(result)
                if result.outcome is Outcome.OK and result.in_scope:
                    working.write(result.url + "\n")
        spider.output.write("report.html", page.render().encode(errors="replace"))
        for remark in summary.remarks:
            spider.log.info("%s", remark)
        spider.log.info("ended: %s", summary.error or summary.headline)


def line_of(result: Result) -> str:
    """As pages.jsonl has it."""
    task = result.task
    if result.outcome is Outcome.SKIPPED and not result.packed_notes:
        rest = _after_url(task.depth, task.referrer, result[1:])
        return f'{{"url": {json_line(task.url)[:-1]}{rest}'
    return json_line(_record_of(result))


@lru_cache(maxsize=1024)
def _after_url(depth: int, referrer: str | None, fields: tuple[Any, ...]) -> str:
    """Most URLs may be skipped ones, and those of one page differ in nothing else."""
    record = _record_of(Result(Task("", depth=depth, referrer=referrer), *fields))
    return json_line(record).removeprefix('{"url": ""')


def _record_of(result: Result) -> dict[str, object]:
    task = result.task
    record: dict[str, object] = {
        "url": task.url,
        "outcome": result.outcome,
        "reason": result.reason,
        "status": result.status,
        "depth": task.depth,
        "referrer": task.referrer,
        "content_type": result.content_type,
        "size": result.size,
        "sha256": result.sha256,
        "elapsed": result.elapsed,
        "path": result.path,
        "change": result.change,
        "location": result.location,
    }
    if result.packed_notes:  # A name that starts with _ is a plug-in's own business.
        record |= {k: v for k, v in result.notes.items() if k[:1] != "_" and k not in record}
    return record


def _write_broken_links(spider: Crawl) -> None:
    with (
        spider.output.text_file("error_links.log") as log_file,
        spider.output.text_file("broken_links.csv") as sheet_file,
    ):
        sheet_file.write("\ufeffurl,source,status,reason,text,line,file\r\n")
        for link in spider.results.broken_links():
            source = csv_cell(link.source)  # It is a URL, and so no formula.
            log_file.write(f"{csv_cell(link.url)},{source}\n")
            sheet_file.write(f"{spreadsheet_cell(link.url)},{source},{_cells(link[2:7])}\r\n")


@lru_cache(maxsize=1024)
def _cells(values: tuple[object, ...]) -> str:
    return ",".join(map(spreadsheet_cell, values))
