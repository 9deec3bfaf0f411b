"""crawl.sqlite: every URL of each job's crawl, its result, and what earlier crawls saved.

The process that has it open holds its lock, which ends with the process however that ends.
"""

import json
import math
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from spider_base.errors import CrawlError
from spider_base.urls import host_of, origin_of, resolve
from spider_base.values import BrokenLink, Outcome, Result, Task, Tier, zstd

FORMAT = 2  # Format 1 has no payload column, and fewer kinds of link and of change.
_MOST_COLUMNS = 16
_NULL = math.nan  # SQLite stores it as NULL, and Python binds it seven times as fast as None.
_APPLICATION = 0x6D737064
TASK = "url, tier, depth, hops, role, priority, referrer, refusal, trail, payload"
TASK_SIZE = TASK.count(",") + 1
RESULT = ", ".join(Result._fields[1:])
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS notes (job, name, value, PRIMARY KEY (job, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS JOB_urls (id INTEGER PRIMARY KEY, host, done, {TASK}, UNIQUE (url));
CREATE INDEX IF NOT EXISTS JOB_waiting ON JOB_urls (host, priority, id) WHERE NOT done;
CREATE TABLE IF NOT EXISTS JOB_results (id INTEGER PRIMARY KEY, {RESULT});
CREATE TABLE IF NOT EXISTS JOB_saved (url UNIQUE, {RESULT});
CREATE TEMP TABLE broken ({", ".join(BrokenLink._fields)}, PRIMARY KEY (url, source)) WITHOUT ROWID;
"""
JOINED = "JOB_urls LEFT JOIN JOB_results USING (id)"

_Value = TypeVar("_Value", Task, Result)
Row = tuple[int, bool, Task]  # The URL's number, whether it is done, and its task.


def _typed(value: _Value) -> _Value:
    for each, (name, kind) in zip(value, get_type_hints(type(value)).items(), strict=True):
        if not isinstance(each, kind) and not (isinstance(each, int) and isinstance(0.0, kind)):
            raise TypeError(f"a wrong kind of {name}")
    return value


class CrawlState:
    """Thread-safe. Without a path, it is a temporary database that leaves nothing behind."""

    def __init__(self, path: Path | None, job: str) -> None:
        self._path, self._job = path, job
        self._lock, self._is_verified = threading.RLock(), False
        with self._locked():
            self._db = sqlite3.connect(
                path or "", timeout=0.2, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise
        self.has_saved = bool(self.all("SELECT 1 FROM JOB_saved LIMIT 1"))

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
            ours = application == _APPLICATION and version >= 1
            if not ours or db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("not a sound crawl state")
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -20000;"
            "PRAGMA temp.cache_size = -10000; PRAGMA wal_autocheckpoint = 8000; BEGIN;"
            f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {FORMAT};"
            f"{_SCHEMA.replace('JOB', self._job)}"
        )
        if "payload" not in [row[1] for row in db.execute(f"PRAGMA table_info({self._job}_urls)")]:
            db.execute(f"ALTER TABLE {self._job}_urls ADD COLUMN payload")
        db.execute("COMMIT")
        self._most_values = db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)  # 999 before 3.32.

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
            if code == sqlite3.SQLITE_BUSY and self._path:
                raise CrawlError(f"{self._path.parent} is in use by another crawl") from None
            if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
                raise CrawlError(f"cannot use {self._path or 'the crawl state'}: {error}") from None
            raise self._damaged(error) from None

    def _damaged(self, cause: object) -> CrawlError:
        return CrawlError(
            f"{self._path} is damaged ({str(cause)[:100]}). Move it away and run again: "
            "the crawl then starts from the seeds, and keeps all saved pages."
        )

    def verify(self) -> None:
        """Raise CrawlError if any row is not as we write it. It reads the whole file, so it is
        called only when something unforeseen has gone wrong, and only once."""
        with self._lock:
            if self._is_verified or not self._path:
                return
            try:
                self._read_everything()
            except (ValueError, TypeError, LookupError, zstd.ZstdError) as error:
                raise self._damaged(error) from None
            self._is_verified = True

    def _read_everything(self) -> None:
        if (found := self.all("PRAGMA integrity_check(1)")) != [("ok",)]:
            raise ValueError(found[0][0])
        for (value,) in self.each("SELECT value FROM notes"):
            json.loads(value)
        if self.note("unfinished") and None in map(self.note, ("moves", "counts", "run_time")):
            raise ValueError("a note is missing")
        for host, done, outcome, *task in self.each(
            f"SELECT host, done, outcome, {TASK} FROM {JOINED}"
        ):
            urls = filter(None, (_typed(Task(*task)).url, Task(*task).referrer))
            if host != host_of(task[0]) or any(resolve(u) != u.partition("#")[0] for u in urls):
                raise ValueError("a malformed URL")
            if done and task[1] != Tier.SKIPPED:
                Outcome(outcome)
        for table in ("results", "saved"):
            for outcome, *rest in self.each(f"SELECT {RESULT} FROM JOB_{table}"):
                result = _typed(Result(Task(""), Outcome(outcome), *rest))
                result.links, result.notes  # noqa: B018 (They are unpacked.)

    def all(self, sql: str, *values: Any) -> list[Any]:
        with self._locked():
            return self._db.execute(sql.replace("JOB", self._job), values).fetchall()

    def each(self, sql: str, *values: Any) -> Iterator[Any]:
        with self._locked():
            cursor = self._db.execute(sql.replace("JOB", self._job), values)
        while True:
            with self._locked():
                rows = cursor.fetchmany(500)
            if not rows:
                return
            yield from rows

    def insert(self, table: str, rows: Iterable[Sequence[Any]], clash: str = "") -> None:
        """Many rows in each statement: every step gives up the GIL, and waits to get it back."""
        rows = iter(rows)
        while batch := list(islice(rows, min(256, self._most_values // _MOST_COLUMNS))):
            width, values = len(batch[0]), [_NULL if v is None else v for v in chain(*batch)]
            while values:  # In few sizes, so that statements are prepared only once.
                count = 1 << (len(values) // width).bit_length() - 1
                marks = ",".join([f"({','.join('?' * width)})"] * count)
                sql = f"INSERT OR REPLACE INTO {table} VALUES {marks} {clash}"
                self.all(sql, *values[: count * width])
                del values[: count * width]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._locked(), self._db:
            self._db.execute("BEGIN")
            yield

    def close(self) -> None:
        with self._locked():
            self._db.close()

    def note(self, name: str) -> Any:
        """A JSON value that this job keeps from run to run, or None."""
        rows = self.all("SELECT value FROM notes WHERE job = ? AND name = ?", self._job, name)
        return json.loads(rows[0][0]) if rows else None

    def set_notes(self, notes: Mapping[str, Any]) -> None:
        self.insert("notes", [(self._job, name, json.dumps(each)) for name, each in notes.items()])

    def begin(self, notes: dict[str, Any], seeds: Iterable[str]) -> bool:
        """Clear the last crawl, but remember what it saved. True if it knows a seed's site."""
        sql = "SELECT 1 FROM JOB_{} WHERE url >= ?1 || '/' AND url < ?1 || '0' LIMIT 1"
        origins = set(map(origin_of, islice(seeds, 1000)))
        knows = any(self.all(sql.format(t), each) for each in origins for t in ("urls", "saved"))
        with self.transaction():
            self.all(
                f"INSERT OR REPLACE INTO JOB_saved SELECT url, {RESULT} FROM {JOINED} "
                "WHERE change NOT IN ('gone', 'moved')"
            )
            self.all(
                "UPDATE JOB_saved SET change = 'gone' "
                f"WHERE url IN (SELECT url FROM {JOINED} WHERE change IN ('gone', 'moved'))"
            )
            self.all("DELETE FROM JOB_urls")
            self.all("DELETE FROM JOB_results")
            self.set_notes(notes)
        self.has_saved = bool(self.all("SELECT 1 FROM JOB_saved LIMIT 1"))
        return self.has_saved and knows

    def write(
        self, rows: Iterable[Row], results: Iterable[tuple[int, Result]], notes: dict[str, Any]
    ) -> None:
        changed = ", ".join(f"{name} = excluded.{name}" for name in ["done", *TASK.split(", ")[1:]])
        with self.transaction():
            self.insert(
                "JOB_urls",
                (
                    (number, host_of(task.url), int(done), *task[:TASK_SIZE])
                    for number, done, task in rows
                ),
                f"ON CONFLICT (id) DO UPDATE SET {changed}",
            )
            self.insert("JOB_results", ((n, r.outcome.value, *r[2:]) for n, r in results))
            self.set_notes(notes)

    def _rows(self, rest: str, *values: Any) -> list[Row]:
        """All rows in one value, and so in one step."""
        inner = f"SELECT id, done, {TASK} FROM JOB_urls {rest}"
        exact = TASK.replace("priority", "json(quote(priority))")  # json_array would round it.
        [(text,)] = self.all(
            f"SELECT json_group_array(json_array(id, done, {exact})) FROM ({inner})", *values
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
        return self.all(
            "SELECT host, min(priority), count(*) FROM JOB_urls WHERE NOT done GROUP BY 1"
        )

    def last_number(self) -> int:
        return self.all("SELECT max(id) FROM JOB_urls")[0][0] or 0
