"""The main thread: the command line, Spider, the queue, and starting and stopping threads.

Exceptions and value types are defined elsewhere, because running this file and importing it
would make two copies of them. Users import them from here all the same.
"""

import math
import os
import queue
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import spider_plugins
from config_load import load_config
from crawl_thread import Crawl, CrawlThread
from pages_save import FileStore, Store
from spider_base import VERSION
from spider_base.config.settings import Config, Sections
from spider_base.errors import ConfigError, CrawlError, PageError
from spider_base.fetch.client import Request
from spider_base.output import verdicts
from spider_base.output.folder import Folder
from spider_base.output.state import CrawlState
from spider_base.output.summary import STOP_REQUEST, Summary
from spider_base.page import Page
from spider_base.text import printable
from spider_base.values import Kind, Link, Outcome, Result, Turn
from spider_cli import flags, process, terminal
from spider_plugins import pages
from url_table import UrlTable

__version__ = VERSION
__all__ = [
    "ConfigError",
    "CrawlError",
    "Kind",
    "Link",
    "Outcome",
    "Page",
    "PageError",
    "Request",
    "Result",
    "Spider",
    "Store",
    "Summary",
]

GRACE = 1.5  # Seconds that requests in flight get to finish, once the run is to end.


class Spider(Crawl):
    """One crawl. `settings` are the keys of [spider], and `sections` the conf's other sections.

    It prints nothing, and leaves no file unless it is given an output_directory or a store.
    """

    def __init__(
        self,
        seeds: Iterable[str | Path] | str | Path | Config | None = None,
        *,
        sections: Sections | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(seeds, Config):
            seeds = [seeds] if isinstance(seeds, str | Path) else seeds
            seeds = load_config(None, seeds, settings, sections, needs_folder=False)
        super().__init__(seeds)
        self._turns: queue.Queue[Turn | None] = queue.Queue()
        self._used = self.crawling = False
        if seeds.url_table:  # A missing driver or a bad URL is told before anything is written.
            from spider_base.frontier.shared import client_for

            client_for(seeds.url_table)
        spider_plugins.set_up(self)

    @classmethod
    def from_conf(cls, conf: str | Path, **settings: Any) -> Self:
        return cls(load_config(Path(conf), settings=settings))

    def run(self) -> Summary:
        """Crawl to the end. Raises CrawlError if the job cannot be done."""
        if self._used:
            raise RuntimeError("a Spider runs once; make another")
        self._used, began = True, time.monotonic()
        try:
            with self.cleanup:
                self._open()
                self._crawl(began + (self.config.max_time or math.inf))
                self._conclude(began)
        except OSError as error:
            where = error.filename or self.config.output_directory or "the disk"
            raise CrawlError(f"cannot write to {where}: {error.strerror or error}") from error
        if self.summary.error:
            raise CrawlError(self.summary.error)
        return self.summary

    def pages(self, *, assets: bool = False) -> Iterator[Page]:
        """Crawl while the caller iterates, and no faster. Leaving the loop stops the crawl."""
        return pages.iterate(self, self.run, assets=assets)

    def _open(self) -> None:
        config, cleanup = self.config, self.cleanup
        path, shared = config.output_directory, bool(config.url_table)
        if path:
            path.mkdir(parents=True, exist_ok=True)
        self.state = CrawlState(path / "crawl.sqlite" if path and not shared else None, config.job)
        cleanup.callback(self.state.close)
        self.folder = Folder(path or Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        self.folder.open(shared=shared)
        cleanup.callback(self.folder.close)
        for origin, folder in config.seeds.folders.items():
            from spider_base.fetch.folders import serve

            port = cleanup.enter_context(serve(folder))
            self.client.adapter.local_ports[origin.removeprefix("http://")] = port
        cleanup.callback(self.client.adapter.abort)

        self.stores.call("open")
        cleanup.callback(self.stores.call, "close")
        self.table = UrlTable(
            config,
            self.scope,
            self.state,
            flush_stores=lambda: self.stores.call("flush"),
            start=self._turns.put,
            report=self.report,
        )
        kinds = [] if shared else sorted(type(store).__name__ for store in self.stores)
        digest = " ".join([config.digest(), *kinds])
        resume = not config.fresh and (self.resumes or shared)
        self.mode, self.run_time, _ = self.table.open(digest, resume=resume)
        cleanup.callback(self.table.close)
        if "files" in config.stores:
            self.files = FileStore(self.folder, self.run_time if config.keep_history else None)
            self.add_store(self.files)
        if failure := self.call("start", "start", self):
            raise CrawlError(failure.reason)

    def _crawl(self, deadline: float) -> None:
        table, summary, self.crawling = self.table, self.summary, True
        threads = [CrawlThread(self, self._turns) for _ in range(self.config.thread_count)]
        for thread in threads:
            thread.start()
        try:
            give_up, next_commit = math.inf, time.monotonic() + 1
            while not self.failure and (now := time.monotonic()) < give_up:
                if not summary.ended_by and (self.stop_requested or now >= deadline):
                    summary.ended_by = STOP_REQUEST if self.stop_requested else "max_time"
                    give_up = now + GRACE
                    table.pause()
                if now >= next_commit:
                    table.commit()
                    next_commit = now + 1
                if not table.dispatch(patience=0.1):
                    break
        finally:
            table.seal()
            self.client.adapter.abort()
            for _ in threads:
                self._turns.put(None)
            give_up = time.monotonic() + 0.5
            for thread in threads:
                thread.join(max(0, give_up - time.monotonic()))
            table.commit()
        if self.failure:
            raise self.failure

    def _conclude(self, began: float) -> None:
        summary = self.summary
        self.table.collect()
        waiting = self.table.progress().waiting
        cause = STOP_REQUEST if self.stop_requested else summary.ended_by or "max_pages"
        summary.ended_by = cause if waiting else None
        if summary.stopped and sum(self.table.progress()) > 50_000:
            summary.remarks.append("The reports are written when the crawl ends.")
            return  # They would keep the user waiting.
        verdicts.find_broken_links(self.state)
        self._call_at_end("review")
        verdicts.count(self.state, summary)
        summary.error = verdicts.seed_failure(self.state)
        summary.seconds = time.monotonic() - began
        summary.status = 3 if summary.error else max(summary.status, bool(summary.plugin_errors))
        self._call_at_end("finish")
        summary.seconds = time.monotonic() - began
        summary.status = int(summary.status or bool(summary.plugin_errors))
        if not summary.ended_by:
            self.table.mark_finished()

    def _call_at_end(self, name: str) -> None:
        for hook in self.hooks[name]:
            try:
                hook(self.summary)
            except (CrawlError, OSError):
                raise
            except Exception as error:
                self.blame(f"on_{name}", error)


def main(arguments: Sequence[str] | None = None) -> int:
    """The command. Gives its exit status."""
    signals: list[int] = []
    try:
        config, quiet = flags.read(arguments)
        spider = Spider(config)
        show_summary = terminal.attach(spider, quiet=quiet)
        _stop_on_signals(spider, signals)
        process.tune()
        show_summary(spider.run())
    except (ConfigError, CrawlError) as error:
        print(f"mini_spider: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 3
    except KeyboardInterrupt:
        signals.append(signal.SIGINT)
    return 128 + signals[0] if signals else spider.summary.status


def _stop_on_signals(spider: Spider, signals: list[int]) -> None:
    def handle(number: int, _: object) -> None:
        signals.append(number)
        if len(signals) > 1:  # The second is obeyed at once: a crawl survives being killed.
            if hasattr(spider, "folder"):
                spider.folder.close()
            os._exit(128 + number)
        spider.stop()
        if not spider.crawling:  # A login or a long seed list would keep the user waiting.
            raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handle)
        signal.signal(signal.SIGTERM, handle)


if __name__ == "__main__":
    sys.exit(main())
