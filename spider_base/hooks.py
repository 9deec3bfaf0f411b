"""The one way to extend a crawl. Each `on_...` method takes a function, or decorates one."""

import inspect
from collections.abc import Callable
from typing import Any, Self, TypeVar

from spider_base.http.client import Request
from spider_base.page import Page
from spider_base.summary import Summary
from spider_base.values import Link, Result

_OnRequest = TypeVar("_OnRequest", bound=Callable[[Request], object])
_OnPage = TypeVar("_OnPage", bound=Callable[[Page], object])
_OnLink = TypeVar("_OnLink", bound=Callable[[Link, Page], Link | None])
_OnResult = TypeVar("_OnResult", bound=Callable[[Result], object])
_OnSummary = TypeVar("_OnSummary", bound=Callable[[Summary], object])
_Hook = TypeVar("_Hook", bound=Callable[..., object])


class Hooks:
    def __init__(self) -> None:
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
