"""Builds offline/ from the saved files, with their links rewritten.

It is derived, so it can be deleted at any time. Files that need no change are hard links.
"""

import base64
import hashlib
import html
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import lru_cache, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from spider_base import VERSION
from spider_base.markup.formats import Format, has_charset, identify
from spider_base.markup.scan import UTF_8
from spider_base.plugin import (
    MAX_HOPS,
    PERMANENT,
    Crawl,
    Kind,
    Options,
    Outcome,
    Result,
    Summary,
)
from spider_base.urls import site_of
from spider_plugins.offline import forks, headers, plain
from spider_plugins.offline.names import Names, digest_of, rank

_MOST_IN_MEMORY = 50_000
_MOST_SEEDS = 1000
_LARGEST_EMBEDDED = 2**20  # Bytes. Chromium drops a CSS variable of over 2 MB.
_IMAGE = re.compile(r"(?i)image/[\w.+-]+\s*(;|$)")
_HEAD = '<!doctype html><meta charset="utf-8"><title>Offline copy</title>\n'


def setup(spider: Crawl, options: Options) -> None:
    spider.on_response(headers.note)
    spider.on_response(plain.note)

    @spider.on_finish
    def build(summary: Summary) -> None:
        if not summary.error:
            with closing(_Copy(spider)) as copy:
                copy.build()


class _Job(NamedTuple):
    result: Result
    name: str  # Relative to offline/.
    targets: dict[str, str | None]  # See `_find_target`, for each link.
    images: dict[str, Result]  # Those that its CSS may have to embed.
    signature: str


def _cost(job: _Job) -> int:
    """In bytes to rewrite. Making a file takes as long as 20 KB do."""
    return 20_000 + (job.result.size or 0) * bool(job.result.packed_links)


@lru_cache(maxsize=50_000)
def _relative(target: str, folder: str) -> str:
    theirs, ours = target.split("/"), quote(folder).split("/") if folder else []
    shared = len(posixpath.commonprefix([theirs[:-1], ours]))
    return "../" * (len(ours) - shared) + "/".join(theirs[shared:])


class _Copy:
    def __init__(self, spider: Crawl) -> None:
        from spider_base.markup.rewrite import rewrite  # Slow to import, so not at the start.

        self._spider, self._results, self._rewrite = spider, spider.results, rewrite
        self._file, self._root = spider.output.file, Path(spider.output.file(""))
        self._has_redirects = any(
            self._results.where(Outcome.REDIRECT, Outcome.UNVERIFIED, guesses=True)
        )
        self._is_first = not (self._root / "offline").exists()
        self._target_of = lru_cache(maxsize=2 * _MOST_IN_MEMORY)(self._find_target)
        self._image_at = lru_cache(maxsize=5000)(self._find_image)
        self._variables_in = lru_cache(maxsize=256)(self._find_variables)
        self._seeds = list(islice(spider.config.seeds.urls, _MOST_SEEDS))
        self._earlier_seeds: list[str] = [
            url for url in spider.recall("offline seeds") or () if not spider.in_scope(url)
        ]
        ends = {url: self._results.final(url) for url in (*self._seeds, *self._earlier_seeds)}
        sites = {site_of(end.url if end else url) for url, end in ends.items()}
        self._names = Names(sites.pop() if len(sites) == 1 else None)
        self._shares_a_file: set[str] = set()

    def close(self) -> None:
        self._names.close()

    def build(self) -> None:
        spider = self._spider
        copies = self._claim_names()
        pointers = dict(self._pointers())
        if not self._is_first:  # First, as a file may now have a name that was a folder's.
            self._sweep()
        wanted = takewhile(lambda _: not spider.is_stopping, copies)
        for batch in forks.run_all(self._write, filter(None, map(self._job, wanted)), _cost):
            spider.remember({f"offline/{job.name}": self._stamp(job) for job in batch})
        for name, text in () if spider.is_stopping else pointers.items():
            path = self._root / "offline" / name
            if not path.exists() or path.read_bytes() != text.encode():
                spider.output.write(f"offline/{name}", text.encode())
        spider.remember({f"offline/{name}": "pointer" for name in pointers})
        spider.remember({"offline seeds": [*self._seeds, *self._earlier_seeds][:_MOST_SEEDS]})

    def _claim_names(self) -> Iterator[Result]:
        """Gives the URLs that have a file of their own."""
        few = list(islice(self._good_copies(), _MOST_IN_MEMORY + 1))
        copies = self._good_copies if len(few) > _MOST_IN_MEMORY else few.__iter__
        for saved in copies():
            self._names.hold_folder(saved)
        for turn in range(3):
            for saved in copies():
                if rank(saved) == turn and not self._names.claim(saved):
                    self._shares_a_file.add(saved.url)
        return (saved for saved in copies() if saved.url not in self._shares_a_file)

    def _good_copies(self) -> Iterator[Result]:
        for saved in self._results.last_good():
            # The user may have deleted its file, or another worker may have it.
            if saved.path and os.access(self._file(saved.path), os.F_OK):
                yield saved

    def _find_target(self, url: str) -> str | None:
        """What a link to this URL should open, as a URL relative to offline/."""
        fragment = ""
        for _ in range(MAX_HOPS + 1):
            if name := self._names.of(url):
                return quote(name) + fragment
            if not (self._has_redirects and (result := self._results.get(url)) and result.location):
                break
            url, fragment = result.location, result.notes.get(headers.FRAGMENT, fragment)
        return None

    def _job(self, result: Result) -> _Job | None:
        """None if the copy is as it should be. It depends only on the body and on its links."""
        targets = {
            url: self._target_of(url) for urls in result.links.found.values() for url in urls
        }
        targets |= {old: self._target_of(new) for old, new in result.renamed_links.items()}
        targets[result.url] = self._target_of(result.url)
        name = unquote(targets[result.url] or "")
        urls = targets if name.endswith(".css") else result.links.found.get(Kind.IMAGE, ())
        images = {url: image for url in urls if (image := self._image_at(url))}
        own = digest_of(result), result.content_type, result.notes.get(headers.REFRESH)
        theirs = [*targets.values(), *(each.sha256 for each in images.values())]
        inputs = repr((VERSION, name, own, theirs)).encode()
        job = _Job(result, name, targets, images, hashlib.sha256(inputs).hexdigest()[:20])
        stamp = "" if self._is_first else self._stamp(job)
        return None if stamp and stamp == self._spider.recall(f"offline/{name}") else job

    def _find_image(self, url: str) -> Result | None:
        end = self._results.final(url)
        saved = end if end and end.sha256 and end.path else self._results.earlier(url)
        return saved if saved and saved.path and _IMAGE.match(saved.content_type or "") else None

    def _embedded(self, job: _Job, url: str) -> str | None:
        image = job.images.get(url)
        if image and (image.size or 0) <= _LARGEST_EMBEDDED:
            with suppress(OSError):
                data = base64.b64encode(Path(self._file(image.path or "")).read_bytes()).decode()
                return f"data:{(image.content_type or '').partition(';')[0].strip()};base64,{data}"
        return None

    def _stamp(self, job: _Job) -> str:
        """It changes with the inputs, and if the file is touched or gone."""
        try:
            facts = os.stat(self._file(f"offline/{job.name}"))
        except OSError:
            return ""
        return f"{job.signature} {facts.st_size} {facts.st_mtime_ns}"

    def _write(self, job: _Job) -> None:
        result, folder = job.result, posixpath.dirname(job.name)
        content: bytes | Path = Path(self._file(result.drawn or result.path or ""))
        content_type = UTF_8 if result.drawn else result.content_type

        def local(url: str) -> str | None:
            target = job.targets.get(url)
            return target and _relative(target, folder)

        _, form = identify(result.task, content_type or "", b"")
        needs_mark = form is Format.SCRIPT and has_charset(content_type)
        if form in (Format.HTML, Format.SVG, Format.CSS) or needs_mark:
            with self._spider.output.writing(), open(content, "rb", buffering=0) as file:
                body = file.read()
            refresh = result.notes.get(headers.REFRESH, "")
            may_have_mask = bool(job.images) and b"mask" in body
            if refresh or may_have_mask or not plain.is_fine(result, job.name, job.targets, body):
                more = refresh, partial(self._way_back, job), partial(self._embedded, job)
                copy = self._rewrite(body, content_type, form, result.url, local, *more)
                content = content if copy == body else copy
        self._spider.output.write(f"offline/{job.name}", content)

    def _way_back(self, job: _Job, variable: str) -> str:
        """To the job's folder, from that of the stylesheet which uses this CSS variable."""
        for url in reversed(job.result.links.found.get(Kind.STYLE, {})):
            if (sheet := job.targets.get(url)) and variable.encode() in self._variables_in(url):
                own_folder = "".join(quote(job.name).rpartition("/")[:2])
                return _relative(own_folder, posixpath.dirname(unquote(sheet)))
        return ""

    def _find_variables(self, url: str) -> set[bytes]:
        with suppress(OSError):
            path = Path(self._file(f"pages/{self._spider.name_for(url, 'text/css')}"))
            return set(re.findall(rb"var\(\s*(--[\w-]+)", path.read_bytes()))
        return set()

    def _pointers(self) -> Iterator[tuple[str, str]]:
        """The pages that are not the site's: a way in, and one for each page that has moved."""
        entries = {url: target for url in self._seeds if (target := self._target_of(url))}
        if not entries:  # target_url left the seeds out.
            first = islice(self._good_copies(), _MOST_SEEDS)
            entries = {each.url: target for each in first if (target := self._target_of(each.url))}
        entries |= {url: target for url in self._earlier_seeds if (target := self._target_of(url))}
        if entries and self._names.reserve("index.html"):
            yield "index.html", _page_of_links(entries, "")
        for moved in self._results.where(Outcome.REDIRECT, guesses=True):
            is_move = moved.status in PERMANENT and moved.location != moved.url + "/"
            target = self._target_of(moved.url) if is_move else None
            if (
                target
                and target.partition("#")[0].endswith(".html")
                and (name := self._names.for_redirect(moved.url))
            ):
                yield name, _page_of_links({moved.location or "": target}, posixpath.dirname(name))

    def _sweep(self) -> None:
        """Delete the files that earlier builds wrote and this one has not. Others, such as .git/
        or a CNAME, are the user's."""
        top = self._root / "offline"
        emptied = set()
        for folder, folders, files in os.walk(top):
            folders[:] = [name for name in folders if name != ".git"]
            inner = Path(folder).relative_to(top).as_posix()
            for name in (posixpath.normpath(f"{inner}/{file}") for file in files):
                if not self._names.is_taken(name) and self._is_ours(name):
                    with self._spider.output.writing():
                        (top / name).unlink()
                    emptied.add(folder)
        for folder in emptied:
            with suppress(OSError):  # It stops at the first that is not empty.
                os.removedirs(folder)

    def _is_ours(self, name: str) -> bool:
        """In folders of format 1, its names are those of pages/."""
        if not name.isprintable():
            return False
        return (
            bool(self._spider.recall(f"offline/{name}")) or (self._root / "pages" / name).exists()
        )


def _page_of_links(entries: dict[str, str], folder: str) -> str:
    """One entry opens at once, and several are listed."""
    hrefs = {url: html.escape(_relative(target, folder)) for url, target in entries.items()}
    lines = ['<h1 style="font-family: sans-serif">Offline copy</h1>']
    if len(hrefs) == 1:
        lines.insert(0, f'<meta http-equiv="refresh" content="0; url={min(hrefs.values())}">')
    lines += [f'<p><a href="{href}">{html.escape(url)}</a>' for url, href in hrefs.items()]
    return _HEAD + "\n".join(lines)
