"""report.html: one self-contained page. Each table holds its first rows, so it opens at once."""

import heapq
import time
from bisect import bisect
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

from crawl_thread import Crawl
from spider_base import VERSION
from spider_base.summary import Summary, Table
from spider_base.text import printable
from spider_base.values import Outcome, Result

_TIMES = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 3)
_TIME_LABELS = ("< 10 ms", "< 50 ms", "< 100 ms", "< 250 ms", "< 500 ms", "< 1 s", "< 3 s", "3 s +")
_LAST_DEPTH = 9
_MOST_PER_REASON = 200


class ReportPage:
    """Is shown each result once, and keeps only what the page needs."""

    def __init__(self, spider: Crawl, summary: Summary) -> None:
        self._spider, self._summary = spider, summary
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
        import jinja2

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
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.filters["readable"] = lambda url: printable(_unquoted(url))
        template = Path(__file__).with_name("report.html").read_text("utf-8")
        return environment.from_string(template).render(
            job=config.job,
            seed=next(iter(config.seeds.urls)),
            more_seeds=len(config.seeds.urls) - 1,
            date=time.strftime("%Y-%m-%d %H:%M %Z"),
            version=VERSION,
            summary=summary,
            charts=charts,
            reasons=self._reasons.most_common(8),
            tables=[table for table in tables if table.total],
        )


def _tone(status: int | None) -> str:
    return "bad" if not status or status >= 400 else "warn" if status >= 300 else "good"


def _unquoted(url: str) -> str:
    text = unquote(url)
    return url if "\ufffd" in text else text
