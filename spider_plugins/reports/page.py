"""report.html: one self-contained page. Each table holds its first rows, so it opens at once."""

import heapq
from bisect import bisect
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import starmap
from pathlib import Path

from spider_base.plugin import (
    Crawl,
    Outcome,
    Result,
    Source,
    Summary,
    Table,
)
from spider_base.urls import resolve
from spider_plugins.reports.frame import escaped, fill, framed, readable

_TIMES = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 3)
_TIME_LABELS = ("< 10 ms", "< 50 ms", "< 100 ms", "< 250 ms", "< 500 ms", "< 1 s", "< 3 s", "3 s +")
_LAST_DEPTH = 9
_MOST_PER_REASON = 200


class ReportPage:
    """Is shown each result once, and keeps only what the page needs."""

    def __init__(self, spider: Crawl, summary: Summary) -> None:
        self._spider, self._summary = spider, summary
        self._plain_cell = lru_cache(maxsize=1024)(self._make_plain_cell)
        self._statuses: Counter[int | None] = Counter()
        self._depths: Counter[int] = Counter()
        self._times: Counter[int] = Counter()
        self._reasons: Counter[str | None] = Counter()
        self._slowest: list[tuple[float, str, int | None]] = []
        self._redirects = Table("Redirects", ("URL", "Status", "Leads to", "Source"))
        self._skipped = Table("Skipped URLs", ("URL", "Reason", "Source"))

    def add(self, result: Result) -> None:
        url, outcome = result.url, result.outcome
        if outcome is Outcome.SKIPPED:
            self._reasons[result.reason] += 1
            if self._reasons[result.reason] <= _MOST_PER_REASON:  # So that every reason shows.
                self._skipped.add(url, result.reason, result.referrer)
            else:
                self._skipped.total += 1
            return
        self._statuses[result.status] += 1
        self._depths[min(result.depth, _LAST_DEPTH)] += 1
        if outcome is Outcome.REDIRECT:
            self._redirects.add(url, result.status, result.location, result.referrer)
        if result.elapsed is not None:
            self._times[bisect(_TIMES, result.elapsed)] += 1
            keep = heapq.heappush if len(self._slowest) < 25 else heapq.heappushpop
            keep(self._slowest, (result.elapsed, url, result.size))

    def render(self) -> str:
        slowest = Table("Slowest pages", ("URL", "Milliseconds", "Bytes"))
        for elapsed, url, size in sorted(self._slowest, reverse=True):
            slowest.add(url, round(elapsed * 1000), size)
        self._skipped.rows.sort(key=lambda row: str(row[1]))
        statuses = sorted(self._statuses.items(), key=lambda each: each[0] or 1000)
        charts = {
            "Status": [(str(code or "no answer"), n, _tone(code)) for code, n in statuses],
            "Depth": [
                (f"{depth}{' +' * (depth == _LAST_DEPTH)}", n, "")
                for depth, n in sorted(self._depths.items())
            ],
            "Response time": [
                (_TIME_LABELS[step], n, "") for step, n in sorted(self._times.items())
            ],
        }
        summary, config = self._summary, self._spider.config
        tables = [summary.broken_links, *summary.tables, self._redirects, slowest, self._skipped]
        reasons = " · ".join(f"{why}: {n:,}" for why, n in self._reasons.most_common(8))
        body = fill(
            "report.html",
            figures="".join(starmap(_figure, summary.figures.items())),
            charts="".join(_chart(title, bars) for title, bars in charts.items() if bars),
            tables="".join(
                _table(each, reasons * (each is self._skipped), self._cell)
                for each in tables
                if each.total
            ),
        )
        title = f"{config.job.capitalize()} report"
        return framed(config, summary, title, summary.remarks, body)

    def _cell(self, value: object) -> str:
        if isinstance(value, int | float):
            return f'<td class="number">{value:,}'
        if isinstance(value, Source) and (value.file or value.line):
            href = Path(value.file).absolute().as_uri() if value.file else value
            page = f' data-page="{readable(value.file or value)}"'
            return f'<td{page}><a href="{escaped(href)}">{readable(value.label)}</a>'
        return self._plain_cell(str(value or ""))

    def _make_plain_cell(self, text: str) -> str:
        if not text.startswith(("http://", "https://")) or resolve(text) != text.partition("#")[0]:
            return f"<td>{escaped(text)}"
        seeds, href = self._spider.config.seeds, text
        if not seeds.site_url and seeds.is_in_folder(text):  # Its address is made up.
            if not (file := self._spider.file_for(text)):
                return f"<td>{readable(text)}"
            href = file.as_uri()
        return f'<td><a href="{escaped(href)}">{readable(text)}</a>'


def _figure(label: str, value: str) -> str:
    tone = "bad" if label in ("broken", "failed") and value != "0" else ""
    inner = f"<b>{escaped(value)}</b><span>{escaped(label)}</span>"
    return f'<div class="card figure {tone}">{inner}</div>'


def _chart(title: str, bars: list[tuple[str, int, str]]) -> str:
    most = max(number for _, number, _ in bars)
    rows = "".join(
        f'<span>{escaped(label)}</span><i class="{tone}" style="width: {number / most:.1%}"></i>'
        f"<b>{number:,}</b>"
        for label, number, tone in bars
    )
    return f'<div class="card"><h2>{title}</h2><div class="bars">{rows}</div></div>'


def _table(table: Table, note: str, cell: Callable[[object], str]) -> str:
    if table.total > len(table.rows):
        note += f"{'. ' * bool(note)}{len(table.rows):,} are shown; all are in {table.file}."
    heads = "".join(
        f'<th class="{"number" * isinstance(first, int | float)}"><button>{escaped(name)}</button>'
        for name, first in zip(table.columns, table.rows[0], strict=False)
    )
    rows = "\n".join("<tr>" + "".join(map(cell, row)) for row in table.rows)
    grouping = '<label><input type="checkbox"> Group by source page</label>'
    return f"""<section class="card">
<header><h2>{escaped(table.title)} <small>{table.total:,}</small></h2>
{grouping if "Link text" in table.columns else ""}
<input type="search" placeholder="Search" aria-label="Search {escaped(table.title)}"></header>
<p class="soft">{escaped(note)}</p>
<div class="rows"><table><thead><tr>{heads}</thead><tbody>
{rows}
</table></div></section>"""


def _tone(status: int | None) -> str:
    return "bad" if not status or status >= 400 else "warn" if status >= 300 else "good"
