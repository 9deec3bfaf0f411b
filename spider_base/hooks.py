"""The one way to extend a crawl. Each `on_...` method takes a function, or decorates one."""

import inspect
import logging
import traceback
from collections.abc import Callable
from itertools import chain
from typing import Any, Self, TypeVar

from spider_base.errors import CrawlError, PageError
from spider_base.fetch.client import Request
from spider_base.gate import Waiting
from spider_base.output.summary import Summary
from spider_base.output.verdicts import PLUGIN_ERROR
from spider_base.page import Page
from spider_base.text import describe, printable
from spider_base.urls import resolve
from spider_base.values import Kind, Link, Links, Result

_OnRequest = TypeVar("_OnRequest", bound=Callable[[Request], object])
_OnPage = TypeVar("_OnPage", bound=Callable[[Page], object])
_OnLink = TypeVar("_OnLink", bound=Callable[[Link, Page], Link | None])
_OnResult = TypeVar("_OnResult", bound=Callable[[Result], object])
_OnSummary = TypeVar("_OnSummary", bound=Callable[[Summary], object])
_Hook = TypeVar("_Hook", bound=Callable[..., object])


class Hooks:
    def __init__(self, secrets: frozenset[str]) -> None:
        self.secrets = secrets
        self.summary = Summary()
        self.log = logging.Logger("mini_spider")  # Not the registry's: each spider has its own.
        self.log.addHandler(logging.NullHandler())
        names = "start", "request", "response", "page", "link", "result", "review", "finish"
        self.hooks: dict[str, list[Callable[..., Any]]] = {name: [] for name in names}

    def _add(self, name: str, hook: _Hook) -> _Hook:
        if inspect.iscoroutinefunction(hook):
            raise TypeError("hooks are called from threads, and cannot be async")
        self.hooks[name].append(hook)
        return hook

    def on_start(self, hook: Callable[[Self], object]) -> Callable[[Self], object]:
        """Once, before the first task. It is given the spider."""
        return self._add("start", hook)

    def on_request(self, hook: _OnRequest) -> _OnRequest:
        """Before each attempt at a URL."""
        return self._add("request", hook)

    def on_response(self, hook: _OnPage) -> _OnPage:
        """For each answer, whatever its status."""
        return self._add("response", hook)

    def on_page(self, hook: _OnPage) -> _OnPage:
        """For each page or asset that was downloaded whole, before it is saved."""
        return self._add("page", hook)

    def on_link(self, hook: _OnLink) -> _OnLink:
        """For each link of a page. Return the link, a changed one, or None to drop it."""
        return self._add("link", hook)

    def on_result(self, hook: _OnResult) -> _OnResult:
        """After the last attempt at a task."""
        return self._add("result", hook)

    def on_review(self, hook: _OnSummary) -> _OnSummary:
        """Once, after the last task and before the totals: verdicts can still be amended."""
        return self._add("review", hook)

    def on_finish(self, hook: _OnSummary) -> _OnSummary:
        """Once, with the totals."""
        return self._add("finish", hook)

    # The engine's side.

    def call(self, name: str, url: str, *arguments: Any) -> PageError | None:
        """Call the hooks of one name. An exception in one fails this page only."""
        failure = None
        for hook in self.hooks[name]:
            try:
                _run(hook, *arguments)
            except (CrawlError, PageError):
                raise
            except Exception as error:
                failure = self.blame(url, error)
        return failure

    def report(self, result: Result) -> None:
        try:
            self.call("result", result.url, result)
        except PageError as error:  # Too late to fail the page.
            self.blame(result.url, error)

    def blame(self, where: str, error: Exception) -> PageError:
        self.summary.plugin_errors += 1
        reason, trace = describe(error), "\n" + "".join(traceback.format_exception(error)).rstrip()
        for secret in self.secrets:
            reason, trace = reason.replace(secret, "***"), trace.replace(secret, "***")
        first = self.summary.plugin_errors == 1  # One traceback is enough to mend it.
        self.log.error("A plug-in failed on %s: %s%s", where, reason, trace * first)
        return PageError(f"{PLUGIN_ERROR}: {reason}")

    def edit_links(self, links: Links, page: Page) -> Links:
        """The page's links and those that plug-ins added, as the on_link hooks leave them."""
        found = (
            Link(u, text, Kind(k)) for k, urls in links.found.items() for u, text in urls.items()
        )
        edited = Links({}, {}, edited=True)
        for link in chain(found, page.followed):
            try:
                link = self._pass_hooks(link, page)
            except (CrawlError, PageError):
                raise
            except Exception as error:
                raise self.blame(page.url, error) from None
            edited.found.setdefault(link.kind, {}).setdefault(link.url, printable(link.text))
            if link.score:
                edited.scores[link.url] = link.score
        return edited

    def _pass_hooks(self, link: Link, page: Page) -> Link:
        for hook in self.hooks["link"]:
            changed = _run(hook, link, page)
            if changed and changed.url != link.url:
                url = resolve(changed.url, page.url)
                changed = changed.replace(url=url) if url else None
            if not changed:
                return link.replace(kind=Kind.DROPPED)
            link = changed
        return link


def _run(hook: Callable[..., Any], *arguments: Any) -> Any:
    """Anyone else's hook may wait for something that more threads would get sooner. Ours do not."""
    if str(getattr(hook, "__module__", "")).startswith("spider_plugins."):
        return hook(*arguments)
    with Waiting():
        return hook(*arguments)
