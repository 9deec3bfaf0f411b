"""The text of the pages that were checked, for the few that turn out to hold a fault.

A folder's pages are read again. A server's wait in one compressed file until the run ends.
"""

import codecs
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice, repeat
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import unquote

from w3lib.encoding import http_content_type_encoding

from spider_base.markup.formats import MAX_MARKUP_SIZE, Format, decode, encoding_of
from spider_base.markup.places import ANY_ELEMENT, places
from spider_base.markup.scan import hyperlinks
from spider_base.plugin import Crawl, Page, PageError, Result, zstd
from spider_base.urls import resolve, resolve_all, target_of

if TYPE_CHECKING:
    from turbohtml import Token

_IN_CSS = re.compile(r"""(?is)/\*.{0,5000}?\*/|url\(\s*+["']?([^"')]++)""")
_PIECE, _MOST_BEFORE_BODY = 8192, 5000  # Bytes, and tags.
_KEPT, _DRAWN = "_kept", "_kept_drawn"  # Notes: the file, and the page's start and length in it.


class Sources:
    def __init__(self, spider: Crawl) -> None:
        self._spider, self._lock = spider, threading.Lock()
        self._file: BinaryIO | None = None
        self._is_in_folder = spider.config.seeds.is_in_folder
        self._name = os.urandom(4).hex()

    def keep(self, page: Page) -> None:
        if page.drawn is not None:
            page.notes[_DRAWN] = self._append(page.drawn.encode())
        if page.format is not Format.OTHER and not self._is_in_folder(page.url):
            page.notes[_KEPT] = self._append(page.body)

    def _append(self, body: bytes) -> tuple[str, int, int]:
        packed = zstd.compress(body, -5)
        with self._lock, self._spider.output.writing():
            self._file = self._file or open(self._spider.output.scratch(), "w+b")  # noqa: SIM115
            start = self._file.seek(0, os.SEEK_END)
            return self._name, start, self._file.write(packed)

    def _read_back(self, result: Result, note: str) -> bytes | None:
        name, start, length = result.notes.get(note, (None, 0, 0))
        if not self._file or name != self._name:
            return None
        self._file.seek(start)
        return zstd.decompress(self._file.read(length))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def body(self, result: Result) -> bytes:
        spider, is_in_folder = self._spider, self._is_in_folder(result.url)
        if not is_in_folder and (body := self._read_back(result, _KEPT)) is not None:
            return body
        if is_in_folder or _KEPT in result.notes:  # Another worker has had it.
            with suppress(PageError), spider.fetcher.send(spider.request(result.url)) as response:
                return response.peek(MAX_MARKUP_SIZE)
        return b""

    def was_drawn(self, result: Result) -> bool:
        return _DRAWN in result.notes

    def link_texts(self, result: Result) -> dict[str, str]:
        """By href."""
        if (drawn := self._read_back(result, _DRAWN)) is not None:
            return hyperlinks(drawn, "utf-8")
        return hyperlinks(self.body(result), http_content_type_encoding(result.content_type))

    def lines(self, source: Result, urls: set[str]) -> dict[str, int]:
        """The first line on which the page links to each. A URL stands for its fragments too."""
        body, renamed = self.body(source), source.renamed_links
        encoding = encoding_of(body, source.content_type)
        found: dict[str, int] = {}
        is_markup = "ml" in (source.content_type or "")
        for line, url, href in (
            _links(body, source.url, encoding, _sieve(frozenset(urls | renamed.keys())))
            if is_markup
            else ()
        ):
            for name in (url, renamed.get(url), f"{url}#{href.partition('#')[2]}", href):
                if name in urls:
                    found.setdefault(name, line)
            if len(found) == len(urls):
                return found
        text = decode(body, encoding)
        return found | {
            url: n for url in urls - found.keys() if (n := _mention(text, source.url, url))
        }


def body_ids(body: bytes, content_type: str | None) -> Iterator[str]:
    """The scan misses that of a <body> which comes after content. Browsers do not."""
    tags = islice(_start_tags(body, encoding_of(body, content_type)), _MOST_BEFORE_BODY)
    return (name for tag in tags if tag.tag == "body" if (name := tag.attr("id")))


def _start_tags(body: bytes, encoding: str) -> "Iterator[Token]":
    """The body is decoded only as far as it is read."""
    from turbohtml import Tokenizer, TokenType  # Slow to import, and a sound site needs none.

    tokenizer, start = Tokenizer(), TokenType.START_TAG
    pieces = (body[at : at + _PIECE] for at in range(0, len(body), _PIECE))
    for text in codecs.iterdecode(pieces, encoding, "replace"):
        yield from (token for token in tokenizer.feed(text) if token.type == start)


@lru_cache(maxsize=256)
def _sieve(urls: frozenset[str]) -> re.Pattern[str]:
    """It finds something in each tag that can link to one of these, and in few others."""
    names = [url.rpartition("/")[2] for url in urls]
    are_plain = all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in names)
    return re.compile("|".join(map(re.escape, names)) if are_plain and len(names) < 50 else "")


def _links(
    body: bytes, base: str, encoding: str, sieve: re.Pattern[str]
) -> Iterator[tuple[int, str, str]]:
    """The line, URL and href of each link in an attribute."""
    has_base = False
    for tag in _start_tags(body, encoding):
        if tag.tag == "base" and not has_base and (href := tag.attr("href")) is not None:
            base, has_base = resolve(href, base) or base, True
        if not (tag.attrs and sieve.search(str(tag.attrs))):
            continue
        attributes = {name: value or "" for name, value in tag.attrs}
        known = {**ANY_ELEMENT, **places(tag.tag or "", attributes)}
        spans = (known[name].syntax(value) for name, value in attributes.items() if name in known)
        hrefs = [span.href for span in chain(*spans)]
        urls = resolve_all([href.partition("#")[0] for href in hrefs], base, encoding)
        yield from zip(repeat(tag.line), urls, hrefs)


def _mention(text: str, base: str, url: str) -> int | None:
    """For stylesheets, scripts and sitemaps: where the longest end of the URL's path stands."""
    parts = target_of(url).partition("?")[0].split("/") if resolve(url) == url else [url]
    for match in _IN_CSS.finditer(text):
        if match[1] and resolve(match[1], base) == url:
            return text.count("\n", 0, match.start(1)) + 1
    for start in range(len(parts)):
        end = "/".join(parts[start:])
        for spelling in dict.fromkeys([end, unquote(end)] if end.strip("/") else ()):
            for match in re.finditer(re.escape(spelling) + r"(?![\w./-])", text):
                if spelling[0] == "/" or not re.match(r"[\w-]", text[match.start() - 1]):
                    return text.count("\n", 0, match.start()) + 1
    return None
