"""One tab, through Chromium's DevTools protocol: it opens a page, and waits until that settles."""

import asyncio
import base64
import json
import time
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from playwright.async_api import Browser, BrowserContext, CDPSession, Error

from spider_plugins.render.cache import MAX_BODY, Answer
from spider_plugins.render.loads import Loads

MAX_SCREENS = 300
_MOST_TURNS = 100  # Of timers that change the page, with no script or style to load.
_MOST_RESTLESS = 5  # Turns that an animation gets.
_EMPTY_WAIT = 1  # Seconds for a page that shows nothing yet, for work that we cannot see.
_COMPILED_PER_SECOND = 5_000_000  # Bytes of script. Chromium compiles off the page's thread.
_SCRIPT = Path(__file__).with_name("page.js").read_text("utf-8")


class GaveUpError(Exception):
    """The page has spoilt its tab. The message says how."""


@dataclass
class Drawing:
    markup: str | None = None
    links: list[str] = field(default_factory=list)  # Seen on the way, and no longer in the markup.
    moves_to: str | None = None
    is_endless: bool = False


@dataclass
class Visit:
    loads: Loads
    document: Answer
    timeout: float  # Seconds in which the page must respond, and must settle once it has all.
    at_once: asyncio.Semaphore
    is_thorough: bool  # It is scrolled screen by screen.
    drawing: Drawing = field(default_factory=Drawing)
    has_begun: bool = False
    open: set["asyncio.Task[None]"] = field(default_factory=set)
    sent: list[str] = field(default_factory=list)  # Answered since the last step.
    ready_at: float = 0  # When the last script that came should have been compiled.
    seconds: float = 0  # Spent in the page, without the waits for our own answers.

    @property
    def is_owed(self) -> bool:
        """Whether it waits for an answer. One that has asked for too much is owed none."""
        return bool(self.open) and not self.loads.is_cut_off


class Tab:
    def __init__(
        self, context: BrowserContext, session: CDPSession, frame: str, fetchers: Executor
    ) -> None:
        self._context, self._session, self._frame, self._fetchers = (
            context,
            session,
            frame,
            fetchers,
        )
        self._visit: Visit | None = None
        self._address = ""
        self.visits = 0
        session.on("Fetch.requestPaused", self._on_request)

    @classmethod
    async def open(cls, browser: Browser, user_agent: str, fetchers: Executor) -> Self:
        """A context has a process of its own, so a page that spins holds up no other tab."""
        context = await browser.new_context(
            user_agent=user_agent,
            viewport={"width": 1280, "height": 900},
            service_workers="block",
            accept_downloads=False,
        )
        await context.add_init_script(_SCRIPT)
        session = await context.new_cdp_session(await context.new_page())
        await session.send("Fetch.enable")
        frames = await session.send("Page.getFrameTree")
        return cls(context, session, frames["frameTree"]["frame"]["id"], fetchers)

    async def close(self) -> None:
        self._visit = None
        with suppress(Error, TimeoutError):
            await asyncio.wait_for(self._context.close(), 5)

    async def draw(self, visit: Visit) -> Drawing:
        url, drawing = visit.loads.page.url, visit.drawing
        self.visits += 1
        if "#" in url and self._address:  # Or the page that is open would only change its route.
            await self._send(visit, "Page.navigate", url="about:blank")
        self._visit, self._address = visit, url
        try:
            await self._send(visit, "Page.navigate", url=url)
            state = await self._settle(visit)
            give_up = time.monotonic() + _EMPTY_WAIT * visit.is_thorough
            while state["isEmpty"] and time.monotonic() < give_up and not drawing.moves_to:
                state = await self._settle(visit)
            if state["canScroll"] and not drawing.moves_to:
                await self._scroll(visit)
            result = await self._call(visit, f"result({MAX_BODY})")
        finally:
            self._visit = None
        if result["markup"] is None:
            raise GaveUpError(f"its scripts drew more than {MAX_BODY >> 20} MB")
        drawing.markup, drawing.links = str(result["markup"]), list(map(str, result["links"]))
        return drawing

    async def _scroll(self, visit: Visit) -> None:
        for _ in range(MAX_SCREENS if visit.is_thorough else 1):
            has_moved = await self._call(visit, f"scroll({int(not visit.is_thorough)})")
            if not (has_moved and (await self._settle(visit))["canScroll"]):
                return
            if visit.loads.is_cut_off or visit.seconds > visit.timeout / 2:
                break
        visit.drawing.is_endless = visit.is_thorough

    async def _settle(self, visit: Visit) -> dict[str, bool]:
        """Until the page asks for nothing, changes nothing and has no timer left."""
        turns = restless = 0
        hurries = False
        while True:
            while visit.is_owed:
                await asyncio.wait(visit.open)
            await asyncio.sleep(visit.ready_at - time.monotonic())
            sent, visit.sent = visit.sent, []
            call = f"rest({json.dumps(sent)}, {int(hurries and not sent)})"
            state: dict[str, bool] = await self._call(visit, call)
            is_loading = visit.is_owed or bool(visit.sent)
            hurries, turns = not is_loading, turns + (not is_loading)
            restless = restless + 1 if state["isBusy"] and not is_loading else 0
            is_done = not (is_loading or state["hasTimers"] or 0 < restless < _MOST_RESTLESS)
            if is_done or turns > _MOST_TURNS or visit.drawing.moves_to:
                return state

    async def _call(self, visit: Visit, code: str) -> Any:
        answer = await self._send(
            visit,
            "Runtime.evaluate",
            expression=f"window.__spider.{code}",
            awaitPromise=True,
            returnByValue=True,
        )
        if "exceptionDetails" in answer:
            raise GaveUpError("the browser could not show it")
        return answer["result"].get("value")

    async def _send(self, visit: Visit, method: str, **values: Any) -> Any:
        """The page's time does not run while we owe it an answer."""
        sending = asyncio.ensure_future(self._session.send(method, values))
        try:
            while not sending.done():
                began = time.monotonic()
                await asyncio.wait([sending], timeout=0.25)
                visit.seconds += 0 if visit.is_owed else time.monotonic() - began
                if visit.seconds > visit.timeout:
                    raise GaveUpError(f"its scripts ran for more than {visit.timeout:g} s")
            return sending.result()
        finally:
            sending.cancel()

    def _on_request(self, event: dict[str, Any]) -> None:
        is_icon = event["request"]["url"].endswith("/favicon.ico")  # The browser's own idea.
        visit = None if is_icon else self._visit
        task = asyncio.ensure_future(self._reply(visit, event))
        if visit:
            visit.open.add(task)
            task.add_done_callback(visit.open.discard)

    async def _reply(self, visit: Visit | None, event: dict[str, Any]) -> None:
        method, values = "Fetch.failRequest", dict[str, Any](errorReason="Aborted")
        try:
            if not visit and event["resourceType"] == "Other":  # It remembers a missing icon.
                method, values = "Fetch.fulfillRequest", {"responseCode": 404}
            if visit and (answer := await self._answer(visit, event)):
                headers = visit.loads.headers_for(
                    event["resourceType"], event["request"]["url"], answer
                )
                method, values = "Fetch.fulfillRequest", {
                    "responseCode": answer.status,
                    "responsePhrase": "-",
                    "responseHeaders": [{"name": name, "value": text} for name, text in headers],
                    "body": base64.b64encode(answer.body).decode(),
                }  # fmt: skip
        finally:
            with suppress(Error):  # The page has gone, or has given the request up.
                await self._session.send(method, values | {"requestId": event["requestId"]})

    async def _answer(self, visit: Visit, event: dict[str, Any]) -> Answer | None:
        kind, request = event["resourceType"], event["request"]
        if kind == "Document" and event.get("frameId") == self._frame:
            if not visit.has_begun:
                visit.has_begun = True
                return visit.document
            if request["method"] == "GET":  # A refusal leaves the page as it is.
                visit.drawing.moves_to = request["url"]
            return None
        if not visit.has_begun:  # It is the last page's.
            return None
        parts = (
            base64.b64decode(part.get("bytes", "")) for part in request.get("postDataEntries", ())
        )
        data = b"".join(parts) if request["method"] == "POST" else None
        values = kind, request["url"], request["method"], request["headers"], data
        async with visit.at_once:
            loop = asyncio.get_running_loop()
            answer = await loop.run_in_executor(self._fetchers, visit.loads.answer, *values)
        is_direct = "redirectedRequestId" not in event and event.get("frameId") == self._frame
        if answer and is_direct and kind in ("Script", "Stylesheet"):
            visit.sent.append(request["url"])
        if answer and kind == "Script":
            visit.ready_at = time.monotonic() + min(len(answer.body) / _COMPILED_PER_SECOND, 0.25)
        return answer
