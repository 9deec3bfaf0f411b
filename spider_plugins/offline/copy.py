"""Builds offline/ from the saved files, with their links rewritten.

It is derived, so it can be deleted at any time. Files that need no change are hard links.
"""

import hashlib
import html
import os
import posixpath
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from spider_base import VERSION
from spider_base.markup.formats import Format, identify
from spider_base.markup.scan import scan
from spider_base.plugin import MAX_HOPS, Crawl, Options, Result, Summary
from spider_base.urls import resolve
from spider_plugins.offline import forks

_MOST_IN_MEMORY = 50_000


def setup(spider: Crawl, options: Options) -> None:
    @spider.on_finish
    def build(summary: Summary) -> None:
        if not summary.error:
            _Copy(spider).build()


class _Job(NamedTuple):
    result: Result
    name: str  # Relative to pages/ and to offline/.
    targets: dict[str, str | None]  # Each link's file, if it is saved.
    signature: str


def _cost(job: _Job) -> int:
    """In bytes to rewrite. Making a file takes as long as 20 KB do."""
    return 20_000 + (job.result.size or 0) * bool(job.result.packed_links)


@lru_cache(maxsize=50_000)
def _relative(name: str, folder: str) -> str:
    theirs, ours = name.split("/"), folder.split("/")
    shared = len(posixpath.commonprefix([theirs[:-1], ours]))
    return "../" * (len(ours) - shared) + quote("/".join(theirs[shared:]))


class _Copy:
    def __init__(self, spider: Crawl) -> None:
        from spider_base.markup.rewrite import rewrite  # Slow to import, so not at the start.

        self._spider, self._results, self._rewrite = spider, spider.results, rewrite
        self._root = spider.output.path
        self._is_first = not (self._root / "offline").exists()
        self._name_of = lru_cache(maxsize=2 * _MOST_IN_MEMORY)(self._find_name)
        self._known = {
            each.url: (each.path, each.location, each.status)
            for each in islice(self._results.where(), _MOST_IN_MEMORY)
        }

    def build(self) -> None:
        spider = self._spider
        wanted = takewhile(lambda _: not spider.is_stopping, self._good_copies())
        for batch in forks.run_all(self._write, filter(None, map(self._job, wanted)), _cost):
            spider.remember({f"offline/{job.name}": self._stamp(job) for job in batch})
        if not spider.is_stopping:
            self._write_index()

    def _good_copies(self) -> Iterator[Result]:
        """Each URL's last saved body: this crawl's, or else an earlier one's."""
        yield from self._results.where(saved=True)
        yield from (each for each in self._results.only_earlier() if each.path)

    def _find_name(self, url: str) -> str | None:
        """The file that a link to this URL should open, relative to offline/."""
        name = None
        for _ in range(MAX_HOPS + 1):
            if url not in self._known and (now := self._results.get(url)):
                path, location, status = now.path, now.location, now.status
            else:
                path, location, status = self._known.get(url, (None, None, None))
            if not path and (earlier := self._results.earlier(url)):
                path = earlier.path
            if path and os.path.exists(f"{self._root}/{path}"):
                name = path.removeprefix("pages/")
            # A passing redirect, as to a maintenance page, does not replace a good copy.
            if not location or (name and status not in (301, 308)):
                break
            url = location
        return name

    def _job(self, result: Result) -> _Job | None:
        """None if the copy is as it should be. It depends only on the body and on its links."""
        targets = {url: self._name_of(url) for urls in result.links.found.values() for url in urls}
        targets |= {old: self._name_of(new) for old, new in result.renamed_links.items()}
        name = targets[result.url] = (result.path or "").removeprefix("pages/")
        inputs = repr((VERSION, result.sha256, result.content_type, list(targets.values())))
        job = _Job(result, name, targets, hashlib.sha256(inputs.encode()).hexdigest()[:20])
        stamp = "" if self._is_first else self._stamp(job)
        return None if stamp and stamp == self._spider.recall(f"offline/{name}") else job

    def _stamp(self, job: _Job) -> str:
        """It changes with the inputs, and if the file is touched or gone."""
        try:
            facts = os.stat(f"{self._root}/offline/{job.name}")
        except OSError:
            return ""
        return f"{job.signature} {facts.st_size} {facts.st_mtime_ns}"

    def _write(self, job: _Job) -> None:
        result, folder = job.result, posixpath.dirname(job.name)
        content: bytes | Path = Path(f"{self._root}/pages/{job.name}")

        def local(url: str) -> str | None:
            target = job.targets.get(url)
            return target and _relative(target, folder)

        if not os.path.exists(content):  # The user deleted it, or another worker has it.
            return
        _, form = identify(result.task, result.content_type or "", b"")
        if form in (Format.HTML, Format.SVG, Format.CSS):
            with self._spider.output.writing(), open(content, "rb", buffering=0) as file:
                body = file.read()
            copy = self._rewrite(body, result.content_type, form, result.url, local)
            content = content if copy == body else copy
        self._spider.output.write(f"offline/{job.name}", content)

    def _listed(self) -> Iterator[tuple[str, str]]:
        """The other sites that earlier crawls have put in this folder's index."""
        path, ours = self._root / "offline/index.html", self._spider.in_scope
        links = scan(path.read_bytes(), None).hyperlinks() if path.exists() else {}
        for href, url in links.items():
            if resolve(url) and not ours(url) and (path.parent / unquote(href)).exists():
                yield url, unquote(href)

    def _write_index(self) -> None:
        """One seed opens at once, and several are listed."""
        seeds = islice(self._spider.config.seeds.urls, 1000)
        entries = {url: name for url in seeds if (name := self._name_of(url))}
        if not entries:  # target_url left the seeds out.
            first = islice(self._good_copies(), 1000)
            entries = {each.url: name for each in first if (name := self._name_of(each.url))}
        if not entries:
            return
        entries |= {url: name for url, name in self._listed() if url not in entries}
        lines = ['<!doctype html><meta charset="utf-8"><title>Offline copy</title>']
        if len(entries) == 1:
            lines += [f'<meta http-equiv="refresh" content="0; url={quote(*entries.values())}">']
        lines += ['<h1 style="font-family: sans-serif">Offline copy</h1>']
        lines += [f'<p><a href="{quote(n)}">{html.escape(url)}</a>' for url, n in entries.items()]
        index, path = "\n".join(lines).encode(), self._root / "offline/index.html"
        if not path.exists() or path.read_bytes() != index:
            self._spider.output.write("offline/index.html", index)
