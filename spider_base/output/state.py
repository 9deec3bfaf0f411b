"""crawl.sqlite: every URL of each job's crawl, its result, and what earlier crawls saved.

The process that has it open holds its lock, which ends with the process however that ends.
"""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from spider_base.errors import CrawlError
from spider_base.urls import host_of
from spider_base.values import BrokenLink, Kind, Links, Outcome, Result, Task, Tier

FORMAT = 1
_APPLICATION = 0x6D737064
_TASK = "url, tier, depth, hops, role, priority, referrer, refusal, trail"
_TASK_SIZE = _TASK.count(",") + 1
_RESULT = ", ".join(Result._fields[1:])
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS notes (job, name, value, PRIMARY KEY (job, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS JOB_urls (id INTEGER PRIMARY KEY, host, done, {_TASK}, UNIQUE (url));
CREATE INDEX IF NOT EXISTS JOB_waiting ON JOB_urls (host, priority, id) WHERE NOT done;
CREATE TABLE IF NOT EXISTS JOB_results (id INTEGER PRIMARY KEY, {_RESULT});
CREATE TABLE IF NOT EXISTS JOB_saved (url UNIQUE, {_RESULT});
CREATE TEMP TABLE broken ({", ".join(BrokenLink._fields)}, PRIMARY KEY (url, source)) WITHOUT ROWID;
"""
_JOINED = "JOB_urls LEFT JOIN JOB_results USING (id)"

Row = tuple[int, bool, Task]  # The URL's number, whether it is done, and its task.


class CrawlState:
    """Thread-safe. Without a path, it is a temporary database that leaves nothing behind."""

    def __init__(self, path: Path | None, job: str) -> None:
        self._path, self._job = path, job
        self._lock = threading.RLock()
        with self._locked():
            self._db = sqlite3.connect(
                path or "", timeout=0.2, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise
        self._has_saved = bool(self._all("SELECT 1 FROM JOB_saved LIMIT 1"))

    def _prepare(self) -> None:
        db = self._db
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        (application,) = db.execute("PRAGMA application_id").fetchone()
        if version > FORMAT:
            raise CrawlError(
                f"{self._path} has format {version}, from a newer mini_spider than this one. "
                "Upgrade, or choose another output_directory."
            )
        if db.execute("SELECT 1 FROM sqlite_master").fetchone():
            ours = (application, version) == (_APPLICATION, FORMAT)
            if not ours or db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("not a sound crawl state")
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -20000;"
            "PRAGMA wal_autocheckpoint = 8000; BEGIN;"
            f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {FORMAT};"
            f"{_SCHEMA.replace('JOB', self._job)} COMMIT"
        )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY and self._path:
                raise CrawlError(f"{self._path.parent} is in use by another crawl") from None
            raise CrawlError(f"cannot use {self._path or 'the crawl state'}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise CrawlError(
                f"{self._path} is damaged ({error}). Move it away and run again: "
                "the crawl then starts from the seeds, and keeps all saved pages."
            ) from None

    def _all(self, sql: str, *values: Any) -> list[Any]:
        with self._locked():
            return self._db.execute(sql.replace("JOB", self._job), values).fetchall()

    def _each(self, sql: str, *values: Any) -> Iterator[Any]:
        with self._locked():
            cursor = self._db.execute(sql.replace("JOB", self._job), values)
        while True:
            with self._locked():
                rows = cursor.fetchmany(500)
            if not rows:
                return
            yield from rows

    def _insert(self, table: str, rows: Iterable[Sequence[Any]], clash: str = "") -> None:
        """Many rows in each statement: every step gives up the GIL, and waits to get it back."""
        rows = iter(rows)
        while batch := list(islice(rows, 500)):
            marks = ",".join([f"({','.join('?' * len(batch[0]))})"] * len(batch))
            self._all(f"INSERT OR REPLACE INTO {table} VALUES {marks} {clash}", *chain(*batch))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._locked(), self._db:
            self._db.execute("BEGIN")
            yield

    def close(self) -> None:
        with self._locked():
            self._db.close()

    def note(self, name: str) -> Any:
        """A JSON value that this job keeps from run to run, or None."""
        rows = self._all("SELECT value FROM notes WHERE job = ? AND name = ?", self._job, name)
        return json.loads(rows[0][0]) if rows else None

    def set_notes(self, notes: dict[str, Any]) -> None:
        self._insert("notes", [(self._job, name, json.dumps(each)) for name, each in notes.items()])

    def begin(self, notes: dict[str, Any]) -> bool:
        """Clear the last crawl, but remember what it saved. True if anything ever was."""
        with self._transaction():
            self._all(
                f"INSERT OR REPLACE INTO JOB_saved SELECT url, {_RESULT} FROM {_JOINED} "
                "WHERE change IN ('new', 'changed', 'unchanged')"
            )
            self._all("DELETE FROM JOB_urls")
            self._all("DELETE FROM JOB_results")
            self.set_notes(notes)
        self._has_saved = bool(self._all("SELECT 1 FROM JOB_saved LIMIT 1"))
        return self._has_saved

    def write(
        self, rows: Iterable[Row], results: Iterable[tuple[int, Result]], notes: dict[str, Any]
    ) -> None:
        changed = ", ".join(
            f"{name} = excluded.{name}" for name in ["done", *_TASK.split(", ")[1:]]
        )
        with self._transaction():
            self._insert(
                "JOB_urls",
                (
                    (number, host_of(task.url), done, *task[:_TASK_SIZE])
                    for number, done, task in rows
                ),
                f"ON CONFLICT (id) DO UPDATE SET {changed}",
            )
            self._insert("JOB_results", ((n, r.outcome.value, *r[2:]) for n, r in results))
            self.set_notes(notes)

    def _rows(self, rest: str, *values: Any) -> list[Row]:
        """All rows in one value, and so in one step."""
        inner = f"SELECT id, done, {_TASK} FROM JOB_urls {rest}"
        [(text,)] = self._all(
            f"SELECT json_group_array(json_array(id, done, {_TASK})) FROM ({inner})", *values
        )
        return [(number, bool(done), Task(*task)) for number, done, *task in json.loads(text)]

    def find(self, urls: list[str]) -> list[Row]:
        return self._rows("WHERE url IN (SELECT value FROM json_each(?))", json.dumps(urls))

    def waiting(self, host: str, start: tuple[float, int], count: int) -> list[Row]:
        """A host's waiting rows from this priority and number on, in order."""
        rest = "WHERE NOT done AND host = ? AND priority {} ORDER BY priority, id LIMIT ?"
        rows = self._rows(rest.format("= ? AND id >= ?"), host, *start, count)
        if len(rows) < count:  # Asked in two parts, as SQLite seeks only on the first of a pair.
            rows += self._rows(rest.format("> ?"), host, start[0], count - len(rows))
        return sorted(rows, key=lambda row: (row[2].priority, row[0]))

    def waiting_hosts(self) -> list[tuple[str, float, int]]:
        """Each host with waiting rows, their best priority and their count."""
        return self._all(
            "SELECT host, min(priority), count(*) FROM JOB_urls WHERE NOT done GROUP BY 1"
        )

    def last_number(self) -> int:
        return self._all("SELECT max(id) FROM JOB_urls")[0][0] or 0

    def saved(self, url: str) -> Result | None:
        """The URL's result when an earlier crawl last saved it."""
        if not self._has_saved:
            return None
        rows = self._all(f"SELECT {_RESULT} FROM JOB_saved WHERE url = ?", url)
        return Result(Task(url), Outcome.OK, *rows[0][1:]) if rows else None

    def saved_only_earlier(self) -> Iterator[Result]:
        """What earlier crawls saved, and this one has not saved again."""
        again = (
            f"SELECT 1 FROM {_JOINED} WHERE url = s.url AND change IS NOT NULL AND sha256 NOT NULL"
        )
        sql = f"SELECT url, {_RESULT} FROM JOB_saved s WHERE NOT EXISTS ({again})"
        for url, _, *rest in self._each(sql):
            yield Result(Task(url), Outcome.OK, *rest)

    def results(self, where: str = "1", *values: Any) -> Iterator[Result]:
        """This crawl's URLs in order of name. One that is still waiting counts as skipped."""
        sql = f"SELECT {_TASK}, {_RESULT}, done FROM {_JOINED} WHERE {where} ORDER BY url"
        for row in self._each(sql, *values):
            task = Task(*row[:_TASK_SIZE])
            if row[-1] and task.tier != Tier.SKIPPED:
                yield Result(task, _OUTCOMES[row[_TASK_SIZE]], *row[_TASK_SIZE + 1 : -1])
            else:
                yield Result(task, Outcome.SKIPPED, task.refusal)

    def result(self, url: str) -> Result | None:
        return next(self.results("url = ?", url), None)

    def amend(self, url: str, outcome: Outcome, reason: str) -> None:
        """Change a verdict in the light of the whole crawl."""
        self._all(
            "UPDATE JOB_results SET outcome = ?, reason = ? "
            "WHERE id = (SELECT id FROM JOB_urls WHERE url = ?)",
            *(outcome.value, reason, url),
        )

    def links_to(self, urls: Mapping[str, object]) -> Iterator[tuple[str, str, str]]:
        """Every link to one of these URLs: the URL, its source page and its text."""
        sql = "SELECT url, packed_links FROM JOB_results CROSS JOIN JOB_urls USING (id)"
        for source, packed in self._each(sql) if urls else ():
            for kind, texts in Links.unpack(packed).found.items():
                if kind not in (Kind.REDIRECT, Kind.DROPPED):
                    yield from ((url, source, texts[url]) for url in urls.keys() & texts.keys())

    def add_broken_links(self, links: Iterable[BrokenLink]) -> None:
        with self._transaction():
            self._insert("broken", links)

    def broken_links(self) -> Iterator[BrokenLink]:
        """Each link to a broken URL, once for every source. Known when the crawl has ended."""
        return map(BrokenLink._make, self._each("SELECT * FROM broken ORDER BY url, source"))
