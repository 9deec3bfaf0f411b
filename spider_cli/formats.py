"""format = jsonl, github or junit: what standard output gets in place of the messages."""

import html
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from spider_base.plugin import BrokenLink, Crawl, CrawlError, Source, Summary
from spider_base.text import json_line, printable


def setup(spider: Crawl) -> None:
    config = spider.config
    if config.format == "text":
        return
    pipe = _Pipe(spider)
    if config.job == "check":
        lines = {"jsonl": _jsonl, "github": _github, "junit": _junit}[config.format]
        spider.on_report(lambda summary: pipe.write(lines(spider, summary)))


class _Pipe:
    """Standard output, in UTF-8. When its reader has had enough, the run ends quietly."""

    def __init__(self, spider: Crawl) -> None:
        self._spider = spider

    def write(self, texts: Iterable[str]) -> None:
        try:
            sys.stdout.buffer.writelines(text.encode(errors="replace") for text in texts)
            sys.stdout.buffer.flush()
        except OSError as error:
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())  # Or the exit would fail on it too.
            if not isinstance(error, BrokenPipeError):
                raise CrawlError(f"cannot write to standard output: {error.strerror}") from None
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
