"""render = auto or always: decides which pages go to the browser, and takes in what it drew.

A shell is drawn. Other pages with scripts are shown to probes.py, which opens a few of them.
"""

import hashlib
import html
import re
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from urllib3 import HTTPHeaderDict

from spider_base.markup.formats import Format
from spider_base.plugin import (
    DRAWN,
    Crawl,
    CrawlError,
    Kind,
    Link,
    Options,
    Outcome,
    Page,
    Request,
    Response,
    Result,
    Role,
    Summary,
)
from spider_base.text import counted, printable
from spider_base.urls import resolve
from spider_plugins.render.cache import Answer, Cache
from spider_plugins.render.loads import Loads, Troubles
from spider_plugins.render.probes import Probes
from spider_plugins.render.shells import (
    Need,
    Served,
    drawn_copy,
    has_few_words,
    has_media,
    has_scripts,
    need_of,
    words_in,
)

if TYPE_CHECKING:
    from spider_plugins.render.browser import Browser
    from spider_plugins.render.tab import Drawing

_OPENED = "_opened"  # A note: it went to the browser, or should have. It holds any doubt.
_BLANK = "_blank"  # A note: it has no content.
NO_BROWSER = "needs JavaScript, and there is no browser"
_INSTALL = "Install the extra render: pip install 'mini-spider-crawler[render]'"
_SEARCH = re.compile(r"(?i)/search(/|/index\.html|\.html)?$")
_SHARED = Role.SCRIPT | Role.STYLE | Role.DATA


def setup(spider: Crawl, options: Options) -> "Renderer":
    config = spider.config
    if config.browser and not config.browser.is_file():
        raise config.error("browser", f"there is no file {config.browser}")
    renderer = Renderer(spider)
    spider.on_start(renderer.start)
    spider.on_request(renderer.share)
    spider.on_response(renderer.look)
    spider.on_finish(lambda _: renderer.close_browser())
    spider.on_finish(renderer.summarize)
    if not config.keep_history and "files" in config.stores:
        spider.on_report(lambda _: _sweep(spider))
    spider.on_close(lambda _: renderer.close())
    return renderer


@dataclass
class _Through:
    cache: Cache
    spider: Crawl
    request: Request

    def send(self, request: Request) -> Response:
        if "#" in request.url and (shell := self.cache.get(request.url.partition("#")[0])):
            return shell.response(request.url)
        return self.cache.for_crawl(request, self.request.fetcher or self.spider.fetcher)


class Renderer:
    def __init__(self, spider: Crawl) -> None:
        self._spider, self._config = spider, spider.config
        self._cache, self._lock = Cache(), threading.Lock()
        self._browser: Browser | None = None
        self._no_browser: str | None = None  # Why.
        self._is_closed = self._was_opened_before = False
        self._probes = Probes(spider, partial(self._open, is_probe=True))
        self._troubles, self._attempts = Troubles(), Counter[str]()

    def start(self, spider: Crawl) -> None:
        self._was_opened_before = spider.recall("render") == self._config.render

    def share(self, request: Request) -> None:
        task = request.task
        if request.is_task and request.method == "GET" and self._config.job != "warm":
            is_shared = task.role & _SHARED or task.url in self._cache.owed
            if (is_shared and not task.role & Role.PAGE) or "#" in task.url:
                request.fetcher = _Through(self._cache, self._spider, replace(request))

    def look(self, page: Page) -> None:
        if page.failure or not page.is_new:
            return
        if page.not_modified and page.task.role & _SHARED:
            self._cache.keep(page)
        is_document = page.task.role & Role.PAGE or not page.task.role & (_SHARED | Role.IMAGE)
        if not (page.is_html and is_document and page.in_scope) or self._is_known_as_plain(page):
            return
        if not has_scripts(page):
            return
        need = need_of(page)
        if need is Need.SURE and _SEARCH.search(page.url) and page.scan().hrefs[Kind.PAGE]:
            need = Need.LIKELY  # It has only menus until someone asks, and needs its scripts then.
        if need is not Need.NONE or self._config.render == "always" or "#/" in page.url:
            self._draw(page, need)
        elif not self._no_browser and self._probes.finds_shell(page):
            self._draw(page, Need.NONE)

    def drawn_copy_of(self, result: Result, body: bytes) -> Page | None:
        """A finished page as its scripts leave it, if it has any and there is a browser."""
        headers = HTTPHeaderDict({"Content-Type": result.content_type or "text/html"})
        request = replace(self._spider.request(result.url), task=result.task)
        page = Page(request, result.url, 200, headers, "text/html", Format.HTML, body)
        if self._no_browser or self._spider.is_stopping or not has_scripts(page):
            return None
        _, drawing = self._open(page, is_probe=True)
        return drawn_copy(page, drawing.markup) if drawing and drawing.markup else None

    def _is_known_as_plain(self, page: Page) -> bool:
        """This spares a refresh the scan."""
        is_same = page.not_modified and self._was_opened_before
        return is_same and bool(page.previous and _OPENED not in page.previous.notes)

    def _draw(self, page: Page, need: Need) -> None:
        before = Served(page)
        loads, drawing = self._open(page, is_probe=False)
        if drawing and (target := _target(page, drawing)) and need is not Need.NONE:
            page.location = target
            self._keep(page, f'<meta http-equiv="refresh" content="0; url={html.escape(target)}">')
        elif drawing and drawing.markup:
            is_wanted = need is Need.SURE or self._config.render == "always"
            if is_wanted or before.is_added_to_by(drawn_copy(page, drawing.markup)):
                self._keep(page, drawing.markup)
                if "#/" in drawing.markup or "#!" in drawing.markup:  # Its routes share its shell.
                    self._cache.keep(page)
        elif self._no_browser and need is Need.SURE:
            page.doubt = NO_BROWSER
        is_blank = need is Need.SURE and not page.location and not words_in(page, 0)
        if is_blank and not has_media(page, ", canvas, svg"):
            page.notes[_BLANK] = True
            page.doubt = page.doubt or "its scripts drew no content" + _first_lack(loads)
        if loads.may_pass:
            page.doubt = "not fully drawn" + _first_lack(loads)
            self._try_again(page)
        elif loads.refusal and need is not Need.NONE and not page.location and has_few_words(page):
            page.doubt = page.doubt or f"not fully drawn; {loads.refusal}"
        if page.doubt and page.previous and page.previous.drawn:  # The last drawing stays in use.
            last = self._spider.output.path / page.previous.drawn
            with suppress(OSError):
                self._keep(page, last.read_bytes().decode())
        if drawing and (drawing.is_endless or loads.is_cut_off) and not page.location:
            page.doubt = page.doubt or "not fully drawn: it kept loading more"
        page.notes[_OPENED] = printable(page.doubt or "")

    def _try_again(self, page: Page) -> None:
        """If the site is in trouble, the page's own request will tell, and wait for it."""
        self._attempts[page.url] += 1
        if (attempt := self._attempts[page.url]) <= self._config.retries:
            time.sleep(min(attempt, 5) / 2)
            page.reject("drawn again")
            page.ask_again()

    def _open(self, page: Page, *, is_probe: bool) -> "tuple[Loads, Drawing | None]":
        loads = Loads(self._spider, page, self._cache, self._troubles, is_probe=is_probe)
        page.notes[_OPENED], drawing = "", None
        if browser := self._started():
            from spider_plugins.render.browser import NoBrowserError
            from spider_plugins.render.tab import GaveUpError

            document = Answer(200, page.stored_headers(), page.body)
            try:
                drawing = browser.draw(loads, document, is_thorough=not is_probe)
            except NoBrowserError as error:
                self._no_browser = str(error)
            except GaveUpError as error:
                page.doubt = f"not drawn: {error}"
            except CancelledError:
                page.postpone()
        if self._no_browser and self._config.render == "always":
            raise CrawlError(f"render = always needs a browser, but {self._no_browser}")
        loaded = loads.links.copy().values()
        page.followed += (
            self._to_check(loaded) if is_probe and self._config.job == "check" else loaded
        )
        for url in (*drawing.links, drawing.moves_to or "") if drawing else ():
            if url and not url.startswith(page.url + "#"):
                page.follow(url)
        return loads, drawing

    def _to_check(self, loaded: Iterable[Link]) -> Iterator[Link]:
        """Of an ordinary page. Its images have their sources in its markup and its stylesheets.

        What its scripts miss in a folder may come from the host, as an API or statistics do.
        """
        for link in loaded:
            if link.kind is not Kind.IMAGE:
                is_file = self._config.seeds.is_in_folder(link.url)
                yield link.replace(kind=Kind.GUESS) if is_file else link

    def _started(self) -> "Browser | None":
        with self._lock:
            if not (self._browser or self._no_browser or self._is_closed):
                try:
                    from spider_plugins.render.browser import Browser
                except ImportError:
                    self._no_browser = f"Playwright is missing. {_INSTALL}"
                else:
                    self._browser = Browser(self._config)
            return None if self._no_browser else self._browser

    def _keep(self, page: Page, markup: str) -> None:
        """Its file is named after its content, so earlier editions stay for the change report."""
        page.followed += Served(page).assets
        page.draw(markup)
        if "files" in self._config.stores and self._config.saves(page.url):
            digest = hashlib.sha256(data := markup.encode()).hexdigest()
            page.notes[DRAWN] = name = f"drawn/{digest[:2]}/{digest[2:32]}.html"
            self._spider.output.write(name, data)

    def close_browser(self) -> None:
        with self._lock:
            browser, self._browser, self._is_closed = self._browser, None, True
        self._troubles.is_over.set()
        if browser:
            browser.close()

    def close(self) -> None:
        self.close_browser()
        self._cache.close()

    def summarize(self, summary: Summary) -> None:
        spider, results = self._spider, self._spider.results
        if not (summary.ended_by or self._no_browser):
            spider.remember({"render": self._config.render})
        table = summary.table("Not drawn whole", "URL", "Reason", problem=True)
        table.printed &= self._config.job != "check"  # It lists all that is unverified.
        blank = [each for each in results.where(Outcome.UNVERIFIED) if _OPENED in each.notes]
        for result in blank:
            if result.reason == result.notes[_OPENED] and not result.is_guess:
                table.add(result.url, result.reason)
        if self._no_browser and table.total:
            need = f"{counted(table.total, 'page')} {'needs' if table.total == 1 else 'need'}"
            summary.remarks.append(f"{need} JavaScript, but {self._no_browser}")
        elif self._no_browser:
            summary.remarks.append(
                f"What the pages' scripts load or draw may be missing: {self._no_browser}"
            )
        elif left_out := self._probes.left_out:
            summary.remarks.append(
                "Only a sample of the pages was opened in the browser. What scripts add to "
                f"{counted(left_out, 'page')} may be missing; render = always opens them all."
            )
        seeds = [each for each in blank if each.is_seed and _BLANK in each.notes]
        pages = (each for each in results.where(Outcome.OK, role=Role.PAGE) if each.in_scope)
        if (
            seeds
            and not summary.ended_by
            and not any("html" in (p.content_type or "") for p in pages)
        ):
            why = f"but {self._no_browser}" if self._no_browser else f"and {seeds[0].reason}"
            summary.error = summary.error or f"{seeds[0].url} is blank without JavaScript, {why}"
            summary.status = 3


def _sweep(spider: Crawl) -> None:
    """Delete the drawings of editions that no result refers to any more."""
    folder, results = spider.output.path, spider.results
    if (folder / "drawn").exists() and not spider.config.url_table:
        saved = chain(results.where(saved=True), results.only_earlier())
        wanted = {each.drawn for each in saved}
        for path in folder.glob("drawn/*/*.html"):
            if path.relative_to(folder).as_posix() not in wanted:
                path.unlink()


def _target(page: Page, drawing: "Drawing") -> str | None:
    """Where a script has sent the browser, unless that is the page itself."""
    url = resolve(drawing.moves_to) if drawing.moves_to else None
    return None if url == page.url.partition("#")[0] else url


def _first_lack(loads: Loads) -> str:
    return next((f"; {url}: {why}" for url, why in loads.lacks.items()), "")
