"""What the command prints: its first line, progress, problems and the closing summary.

Every line passes `printable`, so no page can steer the terminal.
"""

import io
import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial
from itertools import groupby
from typing import TextIO, cast

from spider_base.output.verdicts import describe_wait
from spider_base.plugin import (
    Config,
    Crawl,
    Mode,
    Outcome,
    Progress,
    Reason,
    Source,
    Summary,
    Table,
)
from spider_base.text import counted, listed, printable

PLAIN_EVERY = 10  # Seconds between progress lines, where there is no terminal.
_MOST_ROWS, _MOST_SOURCES, _MOST_REASONS = 50, 5, 6
_OPENINGS = {
    Mode.START: "Starting a {job} of {seeds}",
    Mode.RESUME: "Resuming the {job} of {seeds}",
    Mode.REFRESH: "Refreshing the {job} of {seeds}",
    Mode.JOIN: "Joining the shared {job} of {seeds}",
    Mode.FINISHED: "The shared {job} of {seeds} is finished; --fresh would fetch it again",
}


class _Screen(io.TextIOBase):
    """Standard output or error. If it is closed or full, the crawl goes on without it."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def isatty(self) -> bool:
        return bool(self._stream and self._stream.isatty())

    def write(self, text: str) -> int:
        if stream := self._stream:
            encoding = stream.encoding or "utf-8"
            try:
                stream.write(text.encode(encoding, "replace").decode(encoding))
                stream.flush()
            except OSError:
                give_up_on(stream)
        return len(text)


def give_up_on(stream: TextIO) -> None:
    """What is still in its buffer would fail again at the exit."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def say(line: str, *, error: bool = False) -> None:
    _Screen(sys.stderr if error else sys.stdout).write(printable(line) + "\n")


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).splitlines():
            say(line, error=True)


class Terminal:
    def __init__(self, config: Config, *, quiet: bool) -> None:
        self._quiet, self._progress = quiet, ExitStack()
        self._say = partial(say, error=config.format != "text")  # A format owns standard output.

    def setup(self, spider: Crawl) -> None:
        spider.log.addHandler(_Warnings(logging.ERROR if self._quiet else logging.WARNING))
        logging.getLogger("mini_spider").addHandler(logging.NullHandler())  # Or they come twice.
        if not self._quiet:
            spider.on_start(self._begin)
            spider.on_review(lambda _: self._progress.close())
            spider.on_close(lambda _: self._progress.close())

    def _begin(self, spider: Crawl) -> None:
        seeds = spider.config.seeds
        job = "warm-up" if spider.config.job == "warm" else spider.config.job
        found = ", the address that it names (site_url overrides that)" * seeds.is_address_found
        self._say(_OPENINGS[spider.mode].format(job=job, seeds=seeds.describe()) + found)
        _show_progress(spider, self._progress)

    def show(self, spider: Crawl, summary: Summary) -> None:
        for table in (summary.broken_links, *summary.tables):
            if table.total and (table.problem if self._quiet else table.printed):
                for line in _table_lines(table):
                    self._say(line)
        if not self._quiet:
            for line in closing_lines(spider, summary):
                self._say(line)


def progress_line(before: Progress, now: Progress, seconds: float) -> str:
    """The time left is that in which the queue would empty, so there is none while it grows."""
    counts = f"{now.done:,} done, {now.waiting:,} waiting"
    if now.waits:
        return f"{counts}. {describe_wait(now.waits[0])}; trying again"
    rate, gain = (now.done - before.done) / max(seconds, 0.01), before.waiting - now.waiting
    left = ", still finding more" if now.done > before.done else ""
    if gain > 0:
        left = f", about {timedelta(seconds=round(now.waiting * seconds / gain))} left"
    note = now.note and f". {now.note}"
    return f"{counts}, {now.failed:,} failed, {rate:,.1f} pages/s{left}{note}"


def _show_progress(spider: Crawl, stack: ExitStack) -> None:
    samples = deque([(time.monotonic(), spider.progress())], maxlen=40)

    def line() -> str:
        samples.append((time.monotonic(), spider.progress()))
        return progress_line(samples[0][1], samples[-1][1], samples[-1][0] - samples[0][0])

    if (screen := _Screen(sys.stderr)).isatty():
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots", style="green")

        def render() -> Spinner:
            spinner.update(text=Text(printable(line())))
            return spinner

        live = Live(
            console=Console(file=cast(TextIO, screen)), get_renderable=render, transient=True
        )
        stack.enter_context(live).console.show_cursor()  # A kill would leave it hidden.
        return
    ended = threading.Event()

    def report() -> None:
        while not ended.wait(PLAIN_EVERY):
            say(line(), error=True)

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    stack.callback(thread.join)
    stack.callback(ended.set)


def _table_lines(table: Table) -> Iterator[str]:
    """Rows that begin alike are one entry: a URL and its reason, and below it each source."""
    yield ""
    yield f"{table.title}:"
    shown = 0
    for number, (first, group) in enumerate(groupby(table.rows, lambda row: row[0])):
        if number == _MOST_ROWS:
            break
        rows, count = list(group), table.counts[first]
        shown += count
        reasons = dict.fromkeys(str(cell) for row in rows for cell in row[1:2])
        yield f"  {first}  {', '.join(reasons)}".rstrip()
        for source, *text in (row[2:] for row in rows[:_MOST_SOURCES] if any(row[2:3])):
            place = source.label if isinstance(source, Source) else source
            yield f"      on {place}" + "".join(f'  "{each}"' for each in text if each)
        if count > _MOST_SOURCES:
            yield f"      and on {counted(count - _MOST_SOURCES, 'more page')}"
    if table.total > shown:
        yield f"  and {table.total - shown:,} more, in {table.file}"


def closing_lines(spider: Crawl, summary: Summary) -> Iterator[str]:
    yield ""
    if summary.outcomes:
        ending = "Stopped after" if summary.ended_by else "Done in"
        yield f"{ending} {summary.seconds:.1f} s: {summary.headline}."
    for outcome in (Outcome.BROKEN, Outcome.UNVERIFIED, Outcome.SKIPPED):
        reasons = [(n, why) for (each, why), n in summary.reasons.most_common() if each is outcome]
        for number, why in reasons[:_MOST_REASONS]:
            hosts = f" ({listed(summary.outside_hosts)})" if why == Reason.OUT_OF_SCOPE else ""
            yield f"  {number:>6,} {outcome}: {why}{hosts}"
        if rest := sum(number for number, _ in reasons[_MOST_REASONS:]):
            yield f"  {rest:>6,} {outcome} for other reasons"
    yield from summary.remarks
    if summary.ended_by:
        goes_on = " The same command goes on from here." if spider.policy.resume else ""
        yield f"Cut short by {summary.ended_by}.{goes_on}"
    if folder := spider.config.output_directory:
        names = *summary.pages_to_open, "report.html", "offline/index.html"
        entries = [name for name in names if (folder / name).exists()]
        choice = " or ".join(filter(None, [", ".join(entries[:-1]), *entries[-1:]]))
        yield f"The output is in {folder}" + (f"; open {choice} there." if choice else ".")
    if summary.verdict:
        yield summary.verdict
