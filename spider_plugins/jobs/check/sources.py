"""The text of the pages that were checked, for the few that turn out to hold a fault.

A folder's pages are read again. A server's wait in one compressed file until the run ends.
"""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import unquote

from spider_base.markup.formats import MAX_MARKUP_SIZE, Format, decode, encoding_of
from spider_base.markup.places import ANY_ELEMENT, places
from spider_base.plugin import Crawl, Page, PageError, Result, zstd
from spider_base.urls import resolve, resolve_all, target_of

if TYPE_CHECKING:
    from turbohtml import Token

_KEPT = "_kept"  # A note: the file, and the page's start and length in it.


class Sources:
    def __init__(self, spider: Crawl) -> None:
        self._spider, self._lock = spider, threading.Lock()
        self._file: BinaryIO | None = None
        self._name = os.urandom(4).hex()

    def keep(self, page: Page) -> None:
        if page.format is Format.OTHER or self._spider.config.seeds.is_in_folder(page.url):
            return
        packed = zstd.compress(page.body, -5)
        with self._lock, self._spider.output.writing():
            self._file = self._file or open(self._spider.output.scratch(), "w+b")  # noqa: SIM115
            page.notes[_KEPT] = self._name, self._file.seek(0, os.SEEK_END), len(packed)
            self._file.write(packed)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def read(self, result: Result) -> tuple[str, str]:
        """Its text and encoding."""
        body = self._body(result)
        encoding = encoding_of(body, result.content_type)
        return decode(body, encoding), encoding

    def _body(self, result: Result) -> bytes:
        name, start, length = result.notes.get(_KEPT, (None, 0, 0))
        if self._file and name == self._name:
            self._file.seek(start)
            return zstd.decompress(self._file.read(length))
        spider = self._spider
        if name or spider.config.seeds.is_in_folder(result.url):  # Another worker may have had it.
            with suppress(PageError), spider.fetcher.send(spider.request(result.url)) as response:
                return response.peek(MAX_MARKUP_SIZE)
        return b""

    def lines(self, source: Result, urls: set[str]) -> dict[str, int]:
        """The first line on which the page links to each. A URL stands for its fragments too."""
        text, encoding = self.read(source)
        found: dict[str, int] = {}
        if "ml" in (source.content_type or ""):
            renamed = source.renamed_links
            for line, url, href in _links(text, source.url, encoding):
                for name in (url, renamed.get(url), f"{url}#{href.partition('#')[2]}", href):
                    if name in urls:
                        found.setdefault(name, line)
                if len(found) == len(urls):
                    return found
        return found | {url: n for url in urls - found.keys() if (n := _mention(text, url))}

    def body_ids(self, result: Result) -> Iterator[str]:
        """The scan misses that of a <body> which comes after content. Browsers do not."""
        tags = (tag for tag in _start_tags(self.read(result)[0]) if tag.tag == "body")
        return (name for tag in tags if (name := tag.attr("id")))


def _start_tags(text: str) -> "Iterator[Token]":
    from turbohtml import TokenType, tokenize  # Slow to import, and a sound site needs none.

    start = TokenType.START_TAG
    return (token for token in tokenize(text) if token.type == start)


def _links(text: str, base: str, encoding: str) -> Iterator[tuple[int, str, str]]:
    """The line, URL and href of each link in an attribute."""
    has_base = False
    for tag in _start_tags(text):
        if not (pairs := tag.attrs):
            continue
        attributes: Mapping[str, str] = {name: value or "" for name, value in pairs}
        if tag.tag == "base" and not has_base and "href" in attributes:
            base, has_base = resolve(attributes["href"], base) or base, True
        known = places(tag.tag or "", attributes)
        for name, value in attributes.items():
            place = known.get(name) or ANY_ELEMENT.get(name)
            for span in place.syntax(value) if place else ():
                [url] = resolve_all([span.href.partition("#")[0]], base, encoding)
                yield tag.line, url, span.href


def _mention(text: str, url: str) -> int | None:
    """For stylesheets, scripts and sitemaps: where the longest end of the URL's path stands."""
    parts = target_of(url).partition("?")[0].split("/") if resolve(url) == url else [url]
    for start in range(len(parts)):
        end = "/".join(parts[start:])
        for spelling in dict.fromkeys([end, unquote(end)] if end.strip("/") else ()):
            for match in re.finditer(re.escape(spelling) + r"(?![\w./-])", text):
                if spelling[0] == "/" or not re.match(r"[\w-]", text[match.start() - 1]):
                    return text.count("\n", 0, match.start()) + 1
    return None
