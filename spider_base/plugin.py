"""All that a plug-in sees of a crawl, ours as well as a user's. docs/extending.md describes it."""

import dataclasses
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from spider_base.config.settings import Config, Policy
from spider_base.errors import ConfigError, CrawlError, PageError, missing_driver
from spider_base.fetch.client import Client
from spider_base.frontier.scope import Scope
from spider_base.hooks import Hooks
from spider_base.messages import PERMANENT, Fetcher, Request, Response, retry_after
from spider_base.output.folder import Folder
from spider_base.output.results import Results
from spider_base.output.state import CrawlState
from spider_base.output.summary import Source, Summary, Table
from spider_base.page import LARGE_BODY, RECORDS, RECORDS_NAME, Page
from spider_base.reasons import Reason, status_text
from spider_base.values import (
    DEPARTURES,
    DRAWN,
    MAX_HOPS,
    BrokenLink,
    Change,
    Kind,
    Link,
    Mode,
    Outcome,
    Progress,
    Result,
    Role,
    Task,
    zstd,
)

__all__ = [
    "DEPARTURES",
    "DRAWN",
    "LARGE_BODY",
    "MAX_HOPS",
    "PERMANENT",
    "RECORDS",
    "RECORDS_NAME",
    "BrokenLink",
    "Change",
    "Config",
    "ConfigError",
    "Crawl",
    "CrawlError",
    "Fetcher",
    "Kind",
    "Link",
    "Mode",
    "Options",
    "Outcome",
    "Page",
    "PageError",
    "Progress",
    "Reason",
    "Request",
    "Response",
    "Result",
    "Results",
    "Role",
    "Source",
    "Store",
    "Summary",
    "Table",
    "Task",
    "missing_driver",
    "retry_after",
    "status_text",
    "zstd",
]

Options = Mapping[str, str]  # The keys of a plug-in's section.


class Store(Protocol):
    """Where bodies go. Only `save` is needed; these are used if they are there:

    - `open()` before the first page, and `close()` after the last.
    - `flush()` makes all that was saved so far durable. Pages count as done only after it.
    - `thread_safe = True` lets several threads call the store at once.

    A PageError from `save` fails that page. Any other error stops the crawl, with nothing lost.
    """

    def save(self, page: Page) -> object: ...


class Crawl(Hooks, ABC):
    # These are there from `on_start` on.
    mode: Mode
    is_scripted: bool  # The user has added hooks or plug-ins.
    output: Folder
    results: Results
    _state: CrawlState
    _scope: Scope
    _progress_note = ""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.log = logging.Logger("mini_spider")  # Not the registry's: each spider has its own.
        self.policy = Policy()
        self._client = Client(config)
        self.fetcher: Fetcher = self._client

    def set_policy(self, **changes: Any) -> None:
        """Change fields of `policy`, before the run."""
        self.policy = dataclasses.replace(self.policy, **changes)

    def request(self, url: str, referrer: str | None = None) -> Request:
        """A request with the crawl's headers for that URL, to give to `fetcher.send`."""
        return self._client.request(Task(url, role=Role.PAGE | Role.SEED, referrer=referrer))

    @abstractmethod
    def request_for(self, page: Page, url: str) -> Request:
        """A request for something that the page loads. It has passed the `on_request` hooks.

        Raises PageError if the scope, the settings or robots.txt rule the URL out.
        """

    def script_cookies(self, url: str) -> dict[str, str]:
        """The crawl's cookies for that URL that a page's scripts may read: all but HttpOnly."""
        jar = self._client.http.cookies
        return {c.name: c.value for c in jar.fitting(Task(url)) if not c.http_only} if jar else {}

    def file_for(self, url: str) -> Path | None:
        """The file of a folder seed that answers at this URL."""
        file = self._client.file_for(url)
        return Path(file) if file else None

    def in_scope(self, url: str) -> bool:
        return self._scope.contains(url)

    def trusts(self, url: str) -> bool:
        """Whether secrets that are meant for the seeds may go to this URL."""
        return self._client.trusts(url)

    def remember(self, values: Mapping[str, Any]) -> None:
        """Keep JSON values, by name, for later runs of this job in this output folder."""
        self._state.set_notes(values)

    def recall(self, name: str) -> Any:
        """A remembered value, or None."""
        return self._state.note(name)

    @abstractmethod
    def name_for(self, url: str, media_type: str) -> str:
        """A relative path that no other URL has: the one that it would have in pages/."""

    @abstractmethod
    def add_store(self, store: Store) -> None: ...

    @abstractmethod
    def add_urls(self, urls: Iterable[str], *, guess: bool = False) -> None:
        """Add pages at depth 0. A guess leads to no other page, and may be missing."""

    @abstractmethod
    def progress(self) -> Progress: ...

    def show_in_progress(self, text: str) -> None:
        """Add a few words to the progress line, in place of the last."""
        self._progress_note = text

    @abstractmethod
    def sitemaps_of(self, url: str) -> tuple[str, ...]:
        """What the robots.txt of that URL's host has named in this run."""

    @abstractmethod
    def stop(self) -> None:
        """End the run soon, with its work kept. Safe from any thread, hook or signal handler."""

    @property
    @abstractmethod
    def is_stopping(self) -> bool:
        """Whether `stop` was called, so that long work should end."""
