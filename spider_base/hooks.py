"""The hooks: how plug-ins add them, and how the engine calls them.

Each `on_...` method takes a function, or decorates one. An exception in a hook is logged and
makes the status 1. It is no fault of the link, and stops no other page.
"""

import inspect
import json
import logging
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar

from spider_base.errors import CrawlError, PageError
from spider_base.messages import Request
from spider_base.output.summary import MAX_ROWS, Summary
from spider_base.page import Page
from spider_base.payload import Payload
from spider_base.reasons import Reason
from spider_base.text import describe, printable
from spider_base.urls import resolve
from spider_base.values import NO_LINKS, RENAMED, Kind, Link, Links, Result

_Registry = defaultdict[str, list[Any]]
_OnRequest = TypeVar("_OnRequest", bound=Callable[[Request], object])
_OnPage = TypeVar("_OnPage", bound=Callable[[Page], object])
_OnLink = TypeVar("_OnLink", bound=Callable[[Link, Page], Link | None])
_OnResult = TypeVar("_OnResult", bound=Callable[[Result], object])
_OnSummary = TypeVar("_OnSummary", bound=Callable[[Summary], object])
_Hook = TypeVar("_Hook", bound=Callable[..., object])


class _LinkHook(NamedTuple):
    hook: Callable[[Link, Page], Link | None]
    marks: str

    def __call__(self, link: Link, page: Page) -> Link | None:
        is_wanted = not self.marks or any(map(link.url.__contains__, self.marks))
        return self.hook(link, page) if is_wanted else link


class Hooks:
    def __init__(self) -> None:
        self._hooks: _Registry = defaultdict(list)

    def _add(self, name: str, hook: _Hook) -> _Hook:
        if inspect.iscoroutinefunction(hook):
            raise TypeError("hooks are called from threads, and cannot be async")
        if inspect.isgeneratorfunction(hook):
            raise TypeError("a hook cannot yield; call page.emit() or page.follow() instead")
        self._hooks[name].append(hook)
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

    def on_robots(self, hook: _OnPage) -> _OnPage:
        """For each answer to a request for robots.txt."""
        return self._add("robots", hook)

    def on_page(self, hook: _OnPage) -> _OnPage:
        """For each page or asset that was downloaded whole, before it is saved."""
        return self._add("page", hook)

    def on_link(self, hook: _OnLink, *, marks: str = "") -> _OnLink:
        """For each link of a page. Return the link, a changed one, or None to drop it.

        With `marks`, only for URLs that hold one of these characters, which is much quicker.
        """
        self._add("link", hook)
        self._hooks["link"][-1] = _LinkHook(hook, marks)
        return hook

    def on_result(self, hook: _OnResult) -> _OnResult:
        """After the last attempt at a task."""
        return self._add("result", hook)

    def on_idle(self, hook: Callable[[Self], object]) -> Callable[[Self], object]:
        """Once, when no task is left. It is given the spider, and may add URLs."""
        return self._add("idle", hook)

    def on_review(self, hook: _OnSummary) -> _OnSummary:
        """Once, after the last task and before the totals: verdicts can still be amended."""
        return self._add("review", hook)

    def on_finish(self, hook: _OnSummary) -> _OnSummary:
        """Once, with the totals."""
        return self._add("finish", hook)

    def on_report(self, hook: _OnSummary) -> _OnSummary:
        """Once, when the summary is final."""
        return self._add("report", hook)

    def on_close(self, hook: Callable[[Self], object]) -> Callable[[Self], object]:
        """Once, however the run ends."""
        return self._add("close", hook)


class _ToApplication(logging.Handler):
    """Hands errors to the program's own logging, which prints them unless it is set up."""

    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger("mini_spider").handle(record)


class HookRunner:
    def __init__(
        self, hooks: _Registry, summary: Summary, log: logging.Logger, secrets: Sequence[str]
    ) -> None:
        self._hooks, self._summary, self.log, self._secrets = hooks, summary, log, secrets
        self.verify_state: Callable[[], object] = list  # Raises if that is the real cause.
        self._traced: set[Reason] = set()
        log.addHandler(_ToApplication(logging.ERROR))

    def has(self, name: str) -> bool:
        return bool(self._hooks[name])

    def count(self) -> int:
        return sum(map(len, self._hooks.values()))

    def call(self, name: str, where: str, argument: object) -> str | None:
        """Call the hooks of one name. Gives a reason if any raised an exception."""
        reason = None
        for hook in self._hooks[name]:
            try:
                hook(argument)
            except (CrawlError, PageError):
                raise
            except Exception as error:
                reason = self.blame(where, error)
        return reason

    def call_once(self, name: str, argument: object, where: str = "") -> None:
        """`call`, where it is too late to fail a page."""
        for hook in self._hooks[name]:
            try:
                hook(argument)
            except CrawlError:
                raise
            except Exception as error:
                self.blame(where or f"on_{name}", error)

    def report(self, result: Result) -> None:
        self.call_once("result", result, result.url)

    def blame(self, where: str, error: BaseException, cause: Reason = Reason.PLUGIN_ERROR) -> str:
        """Tell of a fault in code, and give it as a reason."""
        self.verify_state()
        reason, trace = cause + describe(error), "".join(traceback.format_exception(error))
        for secret in self._secrets:
            reason, trace = reason.replace(secret, "***"), trace.replace(secret, "***")
        trace = "" if cause in self._traced else "\n" + trace.rstrip()  # One is enough to mend it.
        self._traced.add(cause)
        self.log.error("Failed on %s: %s%s", where, reason, trace)
        self._summary.status = self._summary.status or 1
        if len(self._summary.errors) < MAX_ROWS:
            self._summary.errors.append(f"{where}: {reason}")
        return reason

    def pack_notes(self, page: Page) -> str | None:
        try:
            return json.dumps(page.notes, allow_nan=False) if page.notes else None
        except (TypeError, ValueError) as error:
            page.code_error = self.blame(page.url, error)
            return None

    def edit_links(self, links: Links, page: Page) -> Links:
        """The page's links and those that plug-ins added, as the on_link hooks leave them."""
        try:
            passed = ((each, self._pass_hooks(each, page)) for each in self._shown(links, page))
            changed = {given: link for given, link in passed if link is not given and link != given}
        except (CrawlError, PageError):
            raise
        except Exception as error:
            page.code_error = self.blame(page.url, error)
            return NO_LINKS
        if not (changed or page.followed):
            return links
        found = (
            Link(u, text, Kind(k)) for k, urls in links.found.items() for u, text in urls.items()
        )
        edited = Links({}, {}, edited=True, payloads={})
        for given in chain(found, page.followed):
            link = changed.get(given, given)
            url = link.url
            if link.payload:
                payload = Payload.unpack(link.payload).masked(self._secrets)
                edited.payloads.setdefault(url := url + payload.fragment, payload.pack() or "")
            edited.found.setdefault(link.kind, {}).setdefault(url, printable(link.text))
            if link.score:
                edited.scores[url] = link.score
            if link.url != given.url:
                page.notes.setdefault(RENAMED, {})[given.url] = link.url
        return edited

    def _shown(self, links: Links, page: Page) -> Iterator[Link]:
        """The links that any hook wants to see. On most pages, that is few or none."""
        marks = set("".join([hook.marks or "/" for hook in self._hooks["link"]]))
        for kind, texts in links.found.items():
            joined, wanted = "".join(texts), set[str]()
            for mark in filter(joined.__contains__, marks):
                wanted.update([url for url in texts if mark in url])
            for url in filter(wanted.__contains__, texts) if wanted else ():
                yield Link(url, texts[url], Kind(kind))
        yield from page.followed

    def _pass_hooks(self, link: Link, page: Page) -> Link:
        for hook in self._hooks["link"]:
            changed = hook(link, page)
            if changed and changed.url != link.url:
                url = resolve(changed.url, page.url)
                changed = changed.replace(url=url) if url else None
            if not changed:
                return link.replace(kind=Kind.DROPPED)
            link = changed
        return link
