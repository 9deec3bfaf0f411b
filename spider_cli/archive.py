"""An output folder's snapshot as answers by URL, with the live site's addresses made local."""

import json
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from spider_base.output.results import Results
from spider_base.output.state import CrawlState
from spider_base.output.summary import Summary
from spider_base.plugin import Config, ConfigError, Outcome, Role
from spider_base.urls import origin_of, site_of, target_of
from spider_plugins.duplicates.params import Cleaner
from spider_plugins.offline.headers import FILE_NAME

ELSEWHERE = "/~/"  # Followed by another site's host and path.
_ADDRESS = re.compile(
    rb"(?:https?:|(?<=[\"'(=\s,]))(//|\\/\\/)(?!www\.w3\.org\\?/(?:\d{4}|XML))"  # No namespace.
    rb"([\w.-]{1,253}+(?::\d{1,5})?)(?![\w:@])"
)
_CACHE_BUSTER = re.compile(r"(?i)(_|v|t|ts|cb|ver|version|hash)=.*|(\w*=)?([\d.]{9,})?")
_INTEGRITY = re.compile(rb"""(?i)\sintegrity=("[^"<>]*+"|'[^'<>]*+'|[^\s<>]++)""")


class Saved(NamedTuple):
    url: str
    status: int
    content_type: str | None
    path: str | None
    location: str | None
    file_name: str | None = None  # That of a download.


def _key(url: str) -> str:
    return site_of(url) + target_of(url)


def _choices(url: str) -> set[str]:
    """The parameters that may pick the content."""
    return set(filterfalse(_CACHE_BUSTER.fullmatch, url.partition("?")[2].split("&")))


class Archive:
    """It reads the crawl state once and lets go of it, so that a refresh can run meanwhile."""

    def __init__(self, config: Config) -> None:
        self.folder, self._clean = config.output_directory or Path(), Cleaner(config).clean
        self._db, self._lock = sqlite3.connect("", check_same_thread=False), threading.Lock()
        self._db.execute(f"CREATE TABLE saved (key PRIMARY KEY, {', '.join(Saved._fields)})")
        self.seed, self._sites = "", set[str]()
        has_state = (self.folder / "crawl.sqlite").is_file()
        for saved in self._from_state() if has_state else self._from_report():
            if "#" not in saved.url:
                # A page comes before its http or www. twin, which only redirects to it.
                verb = "REPLACE" if saved.path else "IGNORE"
                row = _key(saved.url), *saved
                self._db.execute(f"INSERT OR {verb} INTO saved VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                self._sites.add(site_of(saved.url))
        if not self._db.execute("SELECT 1 FROM saved WHERE path NOT NULL").fetchone():
            raise ConfigError(f"{self.folder} holds no snapshot; name one with --output-directory")
        self.seed = self.seed or self._db.execute("SELECT url FROM saved").fetchone()[0]
        self.root = site_of(self.seed)

    def _from_state(self) -> Iterator[Saved]:
        with closing(CrawlState(self.folder / "crawl.sqlite", "snapshot")) as state:
            results = Results(state, Summary())
            first = results.get(state.note("first seed") or "")
            if first := first or next(results.where(role=Role.SEED), None):
                self.seed = results.end_of(first).url
            for each in results.last_good():
                name = each.notes.get(FILE_NAME)
                yield Saved(each.url, 200, each.content_type, each.path, None, name)
            for each in results.where(Outcome.REDIRECT, guesses=True):
                yield Saved(each.url, each.status or 302, None, None, each.location)

    def _from_report(self) -> Iterator[Saved]:
        """A crawl that was shared through Redis leaves no state in the folder."""
        for path in self.folder.glob("pages.jsonl"):
            with path.open("rb") as file:
                for record in map(json.loads, file):
                    if record["path"] and not (self.seed or record["depth"]):
                        self.seed = record["url"]
                    if (record["path"] and record["sha256"]) or record["location"]:
                        yield Saved(*map(record.get, Saved._fields))

    def find(self, target: str, referrer: str = "") -> Saved | None:
        """A path that another site's file refers to may be on that site."""
        keys = [
            target.removeprefix(ELSEWHERE) if target.startswith(ELSEWHERE) else self.root + target
        ]
        if other := referrer.partition(ELSEWHERE)[2].partition("/")[0]:
            keys.insert(0, other + target)
        return next(filter(None, map(self._find, keys)), None)

    def _find(self, key: str) -> Saved | None:
        """Scripts add a search or the time to a URL, so a file may answer for other queries."""
        path = key.partition("?")[0]
        if found := self._where("key = ?", key) or self._where("key = ?", self._clean(key)):
            return found[0]
        found = self._where("key = ?1 OR (key > ?1 || '?' AND key < ?1 || '@')", path)
        if len(found) != 1:
            return None
        is_page, own = "html" in (found[0].content_type or ""), _choices(found[0].url)
        is_other = "?" in found[0].url if is_page else not own <= _choices(key)
        return None if is_other else found[0]

    def _where(self, condition: str, value: str) -> list[Saved]:
        with self._lock:
            rows = self._db.execute(f"SELECT * FROM saved WHERE {condition} LIMIT 2", [value])
            return [Saved(*row[1:]) for row in rows]

    def local(self, url: str) -> str:
        """The path at which it is served."""
        prefix = "" if site_of(url) == self.root else ELSEWHERE + site_of(url)
        return prefix + url.removeprefix(origin_of(url))

    def localized(self, body: bytes, here: str, *, is_html: bool) -> bytes:
        """Addresses of saved sites lead to `here`. A file that changes would fail its integrity."""

        def replace(match: re.Match[bytes]) -> bytes:
            site = match[2].decode().lower().removeprefix("www.")
            if site not in self._sites:
                return match[0]
            local = (here + self.local(f"http://{site}/")[:-1]).encode()
            return local if match[1] == b"//" else local.replace(b"/", b"\\/")

        return _ADDRESS.sub(replace, _INTEGRITY.sub(b"", body) if is_html else body)
