"""The main thread: the command, Spider, the queue, and starting and stopping threads.

Exceptions and value types are defined elsewhere, because running this file and importing it
would make two copies of them. Users import them from here all the same.
"""

if __name__ == "__main__":
    from spider_cli.start import prepare

    prepare()

import math
import queue
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import spider_plugins
from config_load import load_config
from crawl_thread import Worker, start_threads
from pages_save import FileStore, Stores, file_name
from spider_base import VERSION
from spider_base.config.settings import Sections
from spider_base.fetch.download import Downloads
from spider_base.frontier.scope import Scope
from spider_base.hooks import HookRunner
from spider_base.load import Load
from spider_base.output import verdicts
from spider_base.output.folder import Folder
from spider_base.output.state import CrawlState
from spider_base.output.summary import Ending
from spider_base.plugin import (
    BrokenLink,
    Change,
    Config,
    ConfigError,
    Crawl,
    CrawlError,
    Fetcher,
    Kind,
    Link,
    Outcome,
    Page,
    PageError,
    Reason,
    Request,
    Response,
    Result,
    Results,
    Role,
    Store,
    Summary,
)
from spider_base.validators import Validators
from spider_base.values import Assignment, Progress
from spider_plugins import pages
from url_table import UrlTable

__version__ = VERSION
__all__ = [
    "BrokenLink",
    "Change",
    "ConfigError",
    "CrawlError",
    "Fetcher",
    "Kind",
    "Link",
    "Outcome",
    "Page",
    "PageError",
    "Reason",
    "Request",
    "Response",
    "Result",
    "Role",
    "Spider",
    "Store",
    "Summary",
]

GRACE = 1.5  # Seconds that requests in flight get to finish, once the run is to end.
_MOST_FOR_QUICK_REPORTS = 50_000  # After a stop, reports on more URLs would keep the user waiting.


class Spider(Crawl):
    """One crawl. `settings` are the keys of [spider], and `sections` the conf's other sections.

    `plugins` are functions of the spider, which are called before the conf's plug-ins are set up.
    """

    def __init__(
        self,
        seeds: Iterable[str | Path] | str | Path | Config | None = None,
        *,
        sections: Sections | None = None,
        plugins: Iterable[Callable[[Crawl], object]] = (),
        _front_end: Iterable[Callable[[Crawl], object]] = (),  # The command's own plug-ins.
        **settings: Any,
    ) -> None:
        if not isinstance(seeds, Config):
            seeds = [seeds] if isinstance(seeds, str | Path) else seeds
            seeds = load_config(None, seeds, settings, sections, needs_folder=False)
        super().__init__(seeds)
        self._summary, self._stores = Summary(), Stores()
        self._runner = HookRunner(self._hooks, self._summary, self.log, seeds.secrets())
        self._queue: queue.Queue[Assignment | None] = queue.Queue()
        self._used = self._stopping = self._was_idle = False
        if seeds.url_table:  # A missing driver or a bad URL is told before anything is written.
            from spider_base.frontier.shared import client_for

            client_for(seeds.url_table)
        plugins = list(plugins)
        for plugin in (*_front_end, *plugins, spider_plugins.set_up):
            plugin(self)
        self.is_scripted = bool(plugins or seeds.named("plugin"))
        self._hooks_at_first = self._runner.count()

    @classmethod
    def from_conf(cls, conf: str | Path, **settings: Any) -> Self:
        return cls(load_config(Path(conf), settings=settings))

    def run(self) -> Summary:
        """Crawl to the end. Raises CrawlError if the job cannot be done."""
        if self._used:
            raise RuntimeError("a Spider runs once; make another")
        self._used, began = True, time.monotonic()
        self.is_scripted |= self._runner.count() > self._hooks_at_first
        with ExitStack() as cleanup:
            cleanup.callback(self._runner.call_once, "close", self)
            cleanup.push(lambda _, error, __: self.log.info("failed: %s", error) if error else None)
            self._open(cleanup)
            self._crawl(began + (self.config.max_time or math.inf))
            self._conclude(began)
        if self._summary.error:
            raise CrawlError(self._summary.error)
        return self._summary

    def pages(self, *, assets: bool = False) -> Iterator[Page]:
        """Crawl while the caller iterates, and no faster. Leaving the loop stops the crawl."""
        return pages.iterate(self, self.run, assets=assets)

    def _open(self, cleanup: ExitStack) -> None:
        config, stores, shared = self.config, self._stores, bool(self.config.url_table)
        for folder in config.seeds.empty_folders:
            raise CrawlError(f"{folder} has no HTML file; has the site been built?")
        path = config.output_directory
        self.output = Folder(path or Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        self._state = CrawlState(path / "crawl.sqlite" if path and not shared else None, config.job)
        cleanup.callback(self._state.close)
        cleanup.push(self._explain)
        self._runner.verify_state = self._state.verify
        self.output.open(shared=shared)
        cleanup.callback(self.output.close)
        self.results = Results(self._state, self._summary)
        cleanup.callback(self._client.http.abort)
        if not self.policy.cookies:
            self._client.http.cookies = None
        stores.call("open")
        cleanup.callback(stores.call, "close")

        saves = bool(stores) or "files" in config.stores
        self._scope = Scope(config, self.policy, saves=saves)
        self._table = UrlTable(
            config,
            self.policy,
            self._scope,
            self._state,
            self.results,
            flush_stores=stores.flusher(),
            start=self._queue.put,
            report=self._runner.report,
        )
        digest = " ".join([config.digest(), *([] if shared else stores.kinds())])
        resume = not config.fresh and (self.policy.resume or shared)
        self.mode, run_time, *_ = self._table.open(digest, resume=resume)
        cleanup.callback(self._table.close)
        if "files" in config.stores:
            stores.files = FileStore(self.output, run_time if config.keep_history else None)
            stores.validators = Validators(config, stores.kinds())
        if reason := self._runner.call("start", "start", self):
            raise CrawlError(reason)

    def _explain(self, _: object, error: BaseException | None, __: object) -> None:
        """Give the real cause of an error that nothing foresaw."""
        if isinstance(error, MemoryError):
            raise CrawlError("out of memory; lower thread_count and run it again") from None
        if isinstance(error, Exception) and not isinstance(error, CrawlError):
            self._state.verify()

    def _crawl(self, deadline: float) -> None:
        table, summary = self._table, self._summary
        downloads = self._downloads = Downloads(self.config, self.output)
        parts = self._client, downloads, self._runner, self._stores, self.results
        load = Load(self.config.thread_count)
        self._worker = Worker(self._queue, table, *parts, self.config, self.policy, load)
        threads = start_threads(self._worker)
        if not (self.is_scripted or self._stores.kinds() or self._runner.has("page")):
            load.may_confine(threads)
        try:
            give_up, next_commit = math.inf, time.monotonic() + 1
            while not table.is_sealed and (now := time.monotonic()) < give_up:
                if not summary.ended_by and (self._stopping or now >= deadline):
                    summary.ended_by = Ending.STOP if self._stopping else Ending.MAX_TIME
                    give_up = now + GRACE
                    table.pause()
                if now >= next_commit:
                    table.commit()
                    next_commit = now + 1
                load.tick()
                if not table.dispatch(load.interval, load.most_tasks) and not self._finds_more():
                    break
        finally:
            table.seal()
            self._client.http.abort()
            load.pool.close()
            for _ in threads:
                self._queue.put(None)
            give_up = time.monotonic() + 0.5
            for thread in threads:
                thread.join(max(0, give_up - time.monotonic()))
            if not any(thread.is_alive() for thread in threads):
                self._client.http.aborted.clear()  # The last hooks may make requests of their own.
            table.commit()
        if table.failure:
            raise table.failure

    def _finds_more(self) -> bool:
        """Once, when no task is left, plug-ins may add some."""
        if (
            self._was_idle
            or self.progress().waiting
            or self._stopping
            or not self._runner.has("idle")
        ):
            return False
        self._was_idle = True
        self._table.collect()
        self._runner.call_once("idle", self)
        return bool(self.progress().waiting)

    def _conclude(self, began: float) -> None:
        summary, results = self._summary, self.results
        self._table.collect()
        cause = Ending.STOP if self._stopping else summary.ended_by or Ending.MAX_PAGES
        done, waiting, *_ = self.progress()
        summary.ended_by = cause if waiting else None
        missing = self._table.missing()
        if missing and waiting and cause is not Ending.STOP:
            summary.ended_by = Ending.TROUBLE
            summary.error = verdicts.trouble(missing, waiting, resumes=self.policy.resume)
        elif summary.ended_by is Ending.MAX_PAGES and not self.config.max_pages:
            self._state.verify()
            raise CrawlError(f"{waiting:,} URLs wait, but in no queue; run again with --fresh")
        if summary.stopped and done + waiting > _MOST_FOR_QUICK_REPORTS:
            summary.remarks.append("The reports are written when the crawl ends.")
            return
        verdicts.find_broken_links(results)
        self._runner.call_once("review", summary)
        summary.error = (
            summary.error or verdicts.seed_failure(results) or verdicts.shut_out(results)
        )
        if summary.error and summary.ended_by is not Ending.TROUBLE:
            results.forget_departures()
        verdicts.count(results, summary)
        summary.status = 3 if summary.error else summary.status
        for name in ("finish", "report"):
            summary.seconds = time.monotonic() - began
            self._runner.call_once(name, summary)
            if self._stopping:  # A plug-in may have left its work, which the next run takes up.
                summary.ended_by = Ending.STOP
        for name, other in self.output.diverted.items():
            self.log.error("%s is open in another program, so the new one is %s", name, other)
        if not summary.ended_by:
            self._downloads.partials.clear()
            self._table.mark_finished()

    # The rest of what plug-ins see.

    def name_for(self, url: str, media_type: str) -> str:
        return file_name(url, media_type)

    def add_store(self, store: Store) -> None:
        self._stores.add(store)

    def add_urls(self, urls: Iterable[str], *, guess: bool = False) -> None:
        if guess:  # Far enough out that a real link to it is the shorter way.
            self._table.add(urls, Role.GUESS, self.config.max_depth)
        else:
            self._table.add(urls, Role.PAGE)

    def progress(self) -> Progress:
        return self._table.progress()._replace(note=self._progress_note)

    def request_for(self, page: Page, url: str) -> Request:
        return self._worker.request_for(page, url)

    def sitemaps_of(self, url: str) -> tuple[str, ...]:
        return self._table.sitemaps_of(url)

    def stop(self) -> None:
        self._stopping = True
        if hasattr(self, "_table"):
            self._table.pause()

    @property
    def is_stopping(self) -> bool:
        return self._stopping


def main(arguments: Sequence[str] | None = None) -> int:
    """The command. Gives its exit status."""
    from spider_cli import command

    return command.run(arguments, Spider)


if __name__ == "__main__":
    sys.exit(main())
