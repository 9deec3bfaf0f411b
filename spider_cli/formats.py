"""format = jsonl, github or junit: what standard output gets in place of the messages."""

import html
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from spider_base.plugin import BrokenLink, Crawl, CrawlError, Outcome, Result, Source, Summary
from spider_base.text import json_line, printable
from spider_cli.terminal import give_up_on
from spider_plugins.records.files import records_of
from spider_plugins.records.kept import ITEM
from spider_plugins.reports.files import line_of


class Pipe:
    """Standard output, in UTF-8. When its reader has had enough, the run stops."""

    def __init__(self) -> None:
        self.is_closed = False
        self._lock = threading.Lock()

    def setup(self, spider: Crawl) -> None:
        self._spider, config = spider, spider.config
        self._extracts = "extract" in config.sections or bool(config.named("extract"))
        # Whether a plug-in will emit records is known only in the end.
        self._lists_pages = not (self._extracts or config.named("plugin"))
        if config.format != "text" and config.job == "check":
            lines = {"jsonl": _jsonl, "github": _github, "junit": _junit}[config.format]
            spider.on_report(lambda summary: self._write(lines(spider, summary)))
        elif config.format != "text":
            spider.on_result(self._print_found)
            spider.on_report(self._print_rest)

    def _print_found(self, result: Result) -> None:
        if not self._lists_pages:
            item = result.notes.get(ITEM) if self._extracts else None
            lines = [json_line({"url": result.url} | item)] if item else []
            self._write(chain(lines, *records_of(result).values()))
        elif result.outcome is Outcome.OK or result.change or not result.is_guess:
            self._write([line_of(result)])

    def _print_rest(self, summary: Summary) -> None:
        results = self._spider.results
        if self._lists_pages:  # Links that were never asked for.
            rest = (each for each in results.where(Outcome.SKIPPED) if each.task.refusal)
            self._write(map(line_of, () if summary.ended_by else rest))
        elif not (self._extracts or "records" in summary.figures):
            self._write(map(line_of, results.where()))

    def _write(self, texts: Iterable[str]) -> None:
        try:
            with self._lock:
                sys.stdout.buffer.writelines(text.encode(errors="replace") for text in texts)
                sys.stdout.buffer.flush()
        except OSError as error:
            give_up_on(sys.stdout)
            if not isinstance(error, BrokenPipeError):
                raise CrawlError(f"cannot write to standard output: {error.strerror}") from None
            self.is_closed = True
            self._spider.stop()


def _faults(spider: Crawl) -> Iterator[BrokenLink]:
    return (link for link in spider.results.broken_links() if not link.is_known)


def _message(link: BrokenLink) -> str:
    return printable(f"{link.url}: {link.reason}" + (f' ("{link.text}")' if link.text else ""))


def _jsonl(spider: Crawl, summary: Summary) -> Iterator[str]:
    for link in _faults(spider):
        names = "url", "reason", "status", "source", "text", "line", *["file"] * bool(link.file)
        yield json_line({name: getattr(link, name) for name in names})


def _github(spider: Crawl, summary: Summary) -> Iterator[str]:
    """Workflow commands. GitHub wants a file's path from the top of the repository."""

    def escaped(text: str, marks: str = "%") -> str:
        return re.sub(f"[{marks}]", lambda mark: f"%{ord(mark[0]):02X}", printable(text))

    top = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    for link in _faults(spider):
        place, message = "", _message(link)
        if link.file:
            path = Path(link.file).absolute()
            path = path.relative_to(top) if path.is_relative_to(top) else path
            place = f"file={escaped(path.as_posix(), '%:,')},line={link.line or 1},"
        elif link.source:
            message += f" on {Source(link).label}"
        yield f"::error {place}title=Broken link::{escaped(message)}\n"
    if summary.error:
        yield f"::error title=The check failed::{escaped(summary.error)}\n"


def _junit(spider: Crawl, summary: Summary) -> Iterator[str]:
    """A test for each fault, and one for the check as a whole."""

    def escaped(text: object) -> str:
        return html.escape(re.sub("[\ufffe\uffff]", "\ufffd", printable(str(text))))

    total, failures = sum(1 for _ in spider.results.broken_links()), summary.broken_links.total
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites>\n'
    yield f'<testsuite name="links" tests="{total + 1}" failures="{failures}" '
    yield f'errors="{bool(summary.error):d}" skipped="{total - failures}" '
    yield f'time="{summary.seconds:.3f}">\n'
    yield '<testcase classname="mini_spider" name="the site was checked">'
    yield f'<error message="{escaped(summary.error)}"/>' if summary.error else ""
    yield "</testcase>\n"
    for link in spider.results.broken_links():
        place = f' file="{escaped(link.file)}"' if link.file else ""
        place += f' line="{link.line}"' if link.line else ""
        tag, message = "skipped" if link.is_known else "failure", escaped(_message(link))
        yield f'<testcase classname="{escaped(link.file or link.source or "seeds")}" '
        yield f'name="{escaped(link.url)}"{place}><{tag} message="{message}">'
        yield f"{escaped(Source(link).label)}</{tag}></testcase>\n"
    yield "</testsuite>\n</testsuites>\n"
