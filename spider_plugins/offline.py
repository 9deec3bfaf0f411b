"""offline/: a copy of pages/ that opens from disk, with its links rewritten.

It is derived, so it can be deleted at any time. Files that need no change are hard links.
"""

import hashlib
import html
import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from urllib.parse import quote

from spider_base import VERSION
from spider_base.markup.formats import Format, identify
from spider_base.markup.rewrite import rewrite
from spider_base.plugin import (
    MAX_HOPS,
    Crawl,
    Options,
    Result,
    Summary,
)


def setup(spider: Crawl, options: Options) -> None:
    @spider.on_finish
    def build(summary: Summary) -> None:
        if not summary.error:
            _Copy(spider).build()


@lru_cache(maxsize=50_000)
def _relative(name: str, folder: str) -> str:
    return quote(posixpath.relpath(f"/{name}", f"/{folder}"))


class _Copy:
    def __init__(self, spider: Crawl) -> None:
        self._spider, self._results, self._folder = spider, spider.results, spider.output
        self._name_of = lru_cache(maxsize=100_000)(self._find_name)

    def build(self) -> None:
        signatures: dict[str, str] = {}
        for result in self._good_copies():
            if self._spider.is_stopping:
                break
            with suppress(FileNotFoundError):  # The user deleted it, or another worker has it.
                self._place(result, signatures)
            if len(signatures) >= 500:
                self._spider.remember(signatures)
                signatures.clear()
        self._spider.remember(signatures)
        if not self._spider.is_stopping:
            self._write_index()

    def _good_copies(self) -> Iterator[Result]:
        """Each URL's last saved body: this crawl's, or else an earlier one's."""
        yield from (each for each in self._results.where() if each.path and each.sha256)
        yield from (result for result in self._results.only_earlier() if result.path)

    def _find_name(self, url: str) -> str | None:
        """The file that a link to this URL should open, relative to offline/."""
        name = None
        for _ in range(MAX_HOPS + 1):
            now = self._results.get(url)
            saved = now if now and now.path else self._results.earlier(url)
            if saved and saved.path and os.path.exists(f"{self._folder.path}/{saved.path}"):
                name = saved.path.removeprefix("pages/")
            # A passing redirect, as to a maintenance page, does not replace a good copy.
            if not (now and now.location) or (name and now.status not in (301, 308)):
                break
            url = now.location
        return name

    def _place(self, result: Result, signatures: dict[str, str]) -> None:
        inner = (result.path or "").removeprefix("pages/")
        name, source = f"offline/{inner}", self._folder.path / "pages" / inner
        # The copy depends only on the body, and on where its links lead.
        targets = [self._name_of(url) for urls in result.links.found.values() for url in urls]
        renamed = result.renamed_links
        inputs = repr((VERSION, result.sha256, result.content_type, targets, renamed))
        signature = hashlib.sha256(inputs.encode()).hexdigest()[:20]
        if self._spider.recall(name) == signature and (self._folder.path / name).exists():
            return
        _, form = identify(result.task, result.content_type or "", b"")
        if form in (Format.HTML, Format.SVG, Format.CSS):
            folder, body = posixpath.dirname(inner), source.read_bytes()

            def local(url: str) -> str | None:
                target = self._name_of(renamed.get(url, url))
                return target and _relative(target, folder)

            copy = rewrite(body, result.content_type, form, result.url, local)
            self._folder.write(name, source if copy == body else copy)
        else:
            self._folder.write(name, source)
        signatures[name] = signature

    def _write_index(self) -> None:
        """One seed opens at once, and several are listed."""
        seeds = islice(self._spider.config.seeds.urls, 1000)
        entries = {url: name for url in seeds if (name := self._name_of(url))}
        if not entries:  # target_url left the seeds out.
            first = islice(self._good_copies(), 1000)
            entries = {each.url: name for each in first if (name := self._name_of(each.url))}
        if not entries:
            return
        lines = ['<!doctype html><meta charset="utf-8"><title>Offline copy</title>']
        if len(entries) == 1:
            lines += [f'<meta http-equiv="refresh" content="0; url={quote(*entries.values())}">']
        lines += ['<h1 style="font-family: sans-serif">Offline copy</h1>']
        lines += [f'<p><a href="{quote(n)}">{html.escape(url)}</a>' for url, n in entries.items()]
        index, path = "\n".join(lines).encode(), self._folder.path / "offline/index.html"
        if not path.exists() or path.read_bytes() != index:
            self._folder.write("offline/index.html", index)
