"""The user's Chromium, with a few tabs, behind one blocking call.

Playwright's objects belong to one thread, so that thread runs an event loop for them. Chromium is
driven through a pipe and ends when that closes, however the crawl ends.
"""

import asyncio
import os
import shutil
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from playwright.async_api import Browser as Chromium
from playwright.async_api import Error, Playwright, async_playwright

from spider_base.load import use_all_cores
from spider_base.plugin import Config
from spider_plugins.render.cache import Answer
from spider_plugins.render.loads import Loads
from spider_plugins.render.tab import Drawing, GaveUpError, Tab, Visit

_Value = TypeVar("_Value")
TABS = min(max(os.cpu_count() or 1, 2) + 1, 8)
_VISITS_OF_A_TAB = 60  # Then it is replaced, which frees what pages have leaked.
_REQUESTS_OF_A_TAB = 4
_PROGRAMS = """chromium-headless-shell chrome-headless-shell chromium chromium-browser google-chrome
    google-chrome-stable chrome microsoft-edge microsoft-edge-stable msedge"""
_FLAGS = [
    # No way out: all that is not answered by us goes to a proxy whose name is never found.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--proxy-server=http://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--js-flags=--max-old-space-size=1024",
    "--disable-gpu",
    # A new frame or process for each page, and windows' own web pages, double the time.
    "--disable-features=RenderDocument,ProactivelySwapBrowsingInstance,BackForwardCache,"
    "SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"
    "PreloadTopChromeWebUI,InitialWebUI,WebUIReloadButton,"
    # Playwright turns these off, and our list takes the place of its own.
    "HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,MediaRouter,PaintHolding,OptimizationHints,"
    "Translate,LensOverlay,AimEnabled",
]


class NoBrowserError(Exception):
    """The message says why."""


class Browser:
    def __init__(self, config: Config) -> None:
        self._config, self._loop = config, asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._loop.call_soon(use_all_cores)  # The browser inherits them from this thread.
        self._thread.start()
        self._fetchers = ThreadPoolExecutor(TABS * _REQUESTS_OF_A_TAB)
        self._playwright: Playwright | None = None
        self._chromium: Chromium | None = None
        self._failure: str | None = None
        self._idle: list[Tab] = []
        self._turns, self._starting = asyncio.Semaphore(TABS), asyncio.Lock()
        self._drawings: set[asyncio.Task[Any] | None] = set()

    def draw(self, loads: Loads, document: Answer, *, is_thorough: bool) -> Drawing:
        """From any thread. Raises NoBrowserError, GaveUpError, or CancelledError after `close`."""
        return self._run(self._draw(loads, document, is_thorough))

    def close(self) -> None:
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._fetchers.shutdown(cancel_futures=True)

    def _run(self, work: Coroutine[Any, Any, _Value]) -> _Value:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _draw(self, loads: Loads, document: Answer, is_thorough: bool) -> Drawing:
        config, task = self._config, asyncio.current_task()
        self._drawings.add(task)
        # The page's own task holds one place among host_threads, which its requests may use.
        at_once = 1 if config.host_threads else min(_REQUESTS_OF_A_TAB, config.thread_count)
        try:
            async with self._turns:
                for _ in range(2):  # The crash may be another page's doing.
                    turns = asyncio.Semaphore(at_once)
                    visit = Visit(loads, document, config.crawl_timeout, turns, is_thorough)
                    with suppress(Error):
                        return await self._in_a_tab(visit)
            raise GaveUpError("the browser crashed on it")
        finally:
            self._drawings.discard(task)

    async def _in_a_tab(self, visit: Visit) -> Drawing:
        chromium = await self._running()
        if self._idle:
            tab = self._idle.pop()
        else:
            tab = await Tab.open(chromium, self._config.user_agent, self._fetchers)
        try:
            drawing = await tab.draw(visit)
        except (Error, GaveUpError):
            await tab.close()
            raise
        if tab.visits < _VISITS_OF_A_TAB:
            self._idle.append(tab)
        else:
            await tab.close()
        return drawing

    async def _running(self) -> Chromium:
        async with self._starting:
            if not (self._failure or (self._chromium and self._chromium.is_connected())):
                self._idle.clear()
                self._playwright = self._playwright or await async_playwright().start()
                self._chromium = await self._launch(self._playwright)
            if not self._chromium:
                raise NoBrowserError(self._failure)
            return self._chromium

    async def _launch(self, playwright: Playwright) -> Chromium | None:
        on_path = filter(None, map(shutil.which, _PROGRAMS.split()))
        choices: list[dict[str, Any]] = [{"executable_path": path} for path in on_path]
        choices += [{}, {"channel": "chrome"}, {"channel": "msedge"}]
        if self._config.browser:
            choices = [{"executable_path": self._config.browser}]
        causes = []
        for choice in choices:
            try:
                return await playwright.chromium.launch(
                    args=_FLAGS,
                    ignore_default_args=["--disable-popup-blocking"],
                    chromium_sandbox=not hasattr(os, "geteuid") or os.geteuid() != 0,
                    handle_sigint=False,
                    **choice,
                )
            except Error as error:
                causes.append(_cause(error, choice.get("executable_path")))
        self._failure = causes[0]
        return None

    async def _close(self) -> None:
        for task in filter(None, self._drawings):
            task.cancel()
        if self._playwright:
            with suppress(Error):
                await self._playwright.stop()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.sleep(0)


def _cause(error: Error, path: object) -> str:
    if not path:
        return "no browser was found. Install Chromium, Chrome or Edge, or run: playwright install"
    if "sandbox" in error.message.lower().partition("<launching>")[0]:
        return f"{path} could not start its sandbox, which needs user namespaces"
    return f"{path} did not start ({error.message.splitlines()[0]})"
