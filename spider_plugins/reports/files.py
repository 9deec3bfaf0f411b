"""The files that tell how a crawl went. Lines are in order of URL, so runs can be compared."""

import csv
import logging
from contextlib import ExitStack
from logging.handlers import RotatingFileHandler

from crawl_thread import Crawl
from spider_base.output.summary import Summary
from spider_base.output.verdicts import final_results, is_guess
from spider_base.text import json_line, spreadsheet_cell
from spider_base.values import Outcome, Result, Tier
from spider_plugins import Options
from spider_plugins.reports.page import ReportPage


class _Log(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """A full disk is reported once, by what could not be saved."""


def setup(spider: Crawl, options: Options) -> None:
    def open_log(_: Crawl) -> None:
        handler = _Log(spider.folder.path / "spider.log", "a", 10 * 2**20, 3, "utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        spider.log.addHandler(handler)
        spider.cleanup.callback(handler.close)
        spider.cleanup.push(
            lambda _, error, __: spider.log.info("failed: %s", error) if error else None
        )
        spider.log.info("%s: %s", spider.config.job, spider.mode)

    spider.hooks["start"].insert(0, open_log)

    @spider.on_result
    def log_fault(result: Result) -> None:
        if result.reason and not is_guess(result):
            source = result.referrer or "the seeds"
            spider.log.info(
                "%s %s: %s (from %s)", result.outcome, result.url, result.reason, source
            )

    @spider.on_finish
    def write(summary: Summary) -> None:
        summary.figures.setdefault("broken", f"{summary.outcomes[Outcome.BROKEN]:,}")
        for outcome in (Outcome.UNVERIFIED, Outcome.SKIPPED):
            if summary.outcomes[outcome]:
                summary.figures[outcome] = f"{summary.outcomes[outcome]:,}"
        _write_broken_links(spider)
        page = ReportPage(spider, summary)
        with ExitStack() as stack:
            records = stack.enter_context(spider.folder.text_file("pages.jsonl"))
            working = stack.enter_context(spider.folder.text_file("crawled_links.log"))
            for result in final_results(spider.state, summary):
                records.write(_line(result))
                page.add(result)
                if result.outcome is Outcome.OK and result.task.tier == Tier.INSIDE:
                    working.write(result.url + "\n")
        spider.folder.write("report.html", page.render().encode(errors="replace"))
        spider.log.info("ended: %s", summary.error or summary.figures)


def _line(result: Result) -> str:
    task = result.task
    record = {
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
    return json_line(record)


def _write_broken_links(spider: Crawl) -> None:
    with (
        spider.folder.text_file("error_links.log") as log_file,
        spider.folder.text_file("broken_links.csv", "utf-8-sig") as sheet_file,
    ):
        log, sheet = csv.writer(log_file, lineterminator="\n"), csv.writer(sheet_file)
        sheet.writerow(("url", "source", "status", "reason", "text"))
        for link in spider.state.broken_links():
            log.writerow(link[:2])
            sheet.writerow(map(spreadsheet_cell, link))
