"""What a run came to. Plug-ins add to it, and the terminal and report.html show it."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from spider_base.values import BrokenLink, Outcome

MAX_ROWS = 1000
MAX_ALIKE = 10  # Rows for one URL, so that a dead link in the footer hides no other.


class Ending(StrEnum):
    """What cut a run short."""

    MAX_PAGES = "max_pages"
    MAX_TIME = "max_time"
    TROUBLE = "a site in trouble"
    STOP = "a stop request"


class Source(str):
    """A table's cell: the URL of the page that holds a link, which also knows where it does."""

    file: str | None
    line: int | None

    def __new__(cls, link: BrokenLink) -> "Source":
        source = super().__new__(cls, link.source)
        source.file, source.line = link.file, link.line
        return source

    @property
    def label(self) -> str:
        line = f"{':' if self.file else ' line '}{self.line}" if self.line else ""
        return f"{self.file or self}{line}"


@dataclass
class Table:
    """The first rows of a list that may be long. `file` has them all."""

    title: str
    columns: tuple[str, ...]
    file: str = "pages.jsonl"
    printed: bool = False  # The terminal shows it too,
    problem: bool = False  # and even with --quiet.
    rows: list[tuple[object, ...]] = field(default_factory=list)
    total: int = 0
    counts: Counter[object] = field(default_factory=Counter)  # Of rows, by their first cell.

    def add(self, *row: object) -> None:
        self.total += 1
        if row[0] in self.counts or len(self.rows) < MAX_ROWS:
            self.counts[row[0]] += 1
            if self.counts[row[0]] <= MAX_ALIKE and len(self.rows) < MAX_ROWS:
                self.rows.append(row)


def _broken_links() -> Table:
    columns = "URL", "Reason", "Source", "Link text"
    return Table("Broken links", columns, "broken_links.csv", printed=True, problem=True)


@dataclass
class Summary:
    status: int = 0  # The command's exit status.
    seconds: float = 0
    ended_by: Ending | None = None
    error: str | None = None  # Why the job could not be done.
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    reasons: Counter[tuple[Outcome, str]] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    saved: int = 0
    broken_links: Table = field(default_factory=_broken_links)  # A row for each source.
    errors: list[str] = field(default_factory=list)  # The first exceptions, in hooks or our code.
    figures: dict[str, str] = field(default_factory=dict)  # Headline numbers, by label.
    remarks: list[str] = field(default_factory=list)
    verdict: str = ""  # The terminal's last line.
    tables: list[Table] = field(default_factory=list)
    outside_hosts: list[str] = field(default_factory=list)  # Of links out of scope, by number.
    pages_to_open: list[str] = field(default_factory=list)  # In the output folder.

    @property
    def headline(self) -> str:
        return ", ".join(f"{value} {label}" for label, value in self.figures.items())

    @property
    def stopped(self) -> bool:
        return self.ended_by is Ending.STOP

    def table(
        self, title: str, *columns: str, printed: bool = False, problem: bool = False
    ) -> Table:
        self.tables.append(Table(title, columns, printed=printed or problem, problem=problem))
        return self.tables[-1]
