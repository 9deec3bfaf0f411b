"""Changed pages -> what a reader wants to know: each edit once, with the pages that show it.

One edit to a post also changes the lists that quote it, and one deleted post moves all others up.
Such a passage is an echo: its words are those of another page, to which its own page links.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from spider_base.plugin import Change, Crawl, Kind, Result, Role
from spider_plugins.changes.compare import DIFFERENCES
from spider_plugins.changes.editions import edition_of
from spider_plugins.changes.words import BREAK, Passage, Piece, marked, words_of

_MOST_EDITS = 1000  # Different ones. Pages with further edits are only listed.
_SITE_WIDE = 20  # Pages. What so many share is a menu or a footer, and no echo.
_MOST_SOURCES, _MOST_READ = 40, 1000  # Pages in which to look for one echo, and for all.
_PHRASE = 4  # Words that are looked for together.
_ECHOED = 0.7  # Of a passage's phrases. The rest are the list's own: "Read more", dates.


@dataclass
class Edit:
    passage: Passage
    pieces: list[Piece]
    urls: list[str] = field(default_factory=list)
    is_echo: bool = False


@dataclass
class Entry:
    urls: list[str]  # The first is likeliest to be where the edit was made.
    edits: list[Edit]
    is_echo: bool


class Entries:
    def __init__(self, spider: Crawl) -> None:
        self._spider, self._results = spider, spider.results
        self._text_of = lru_cache(maxsize=256)(self._read)
        self._origins: set[str] = set()  # Changed pages that are not known to be lists.
        self.others: list[str] = []  # Changed URLs with no words to show.

    def find(self) -> list[Entry]:
        """Those on the fewest pages first."""
        edits = self._edits()
        pages = sum(1 for _ in self._results.where(role=Role.PAGE, saved=True)) if edits else 0
        local = [edit for edit in edits if len(edit.urls) < min(_SITE_WIDE, max(3, pages / 2))]
        local.sort(key=lambda edit: len(edit.passage[2]))  # A quote is shorter than its source.
        for test in (self._is_shifted, self._is_quote):
            for edit in local:
                if not edit.is_echo and all(test(edit, url) for url in edit.urls):
                    edit.is_echo = True
                    self._origins.difference_update(edit.urls)
        entries: dict[tuple[bool, tuple[str, ...]], Entry] = {}
        for edit in edits:
            key = edit.is_echo, tuple(edit.urls)
            if key not in entries:
                entries[key] = Entry(self._origin_first(edit.urls), [], edit.is_echo)
            entries[key].edits.append(edit)
        return sorted(entries.values(), key=lambda entry: len(entry.urls))

    def _edits(self) -> Iterable[Edit]:
        edits: dict[tuple[Piece, ...], Edit] = {}
        by_text: dict[tuple[str, ...], Edit] = {}
        for result in self._results.where(change=[Change.CHANGED]):
            self._origins.add(result.url)
            is_listed = False
            for passage in result.notes.get(DIFFERENCES, ()):
                texts = tuple(passage[1:])
                if texts not in by_text and len(by_text) < _MOST_EDITS:
                    pieces = marked(passage)
                    key = tuple(piece for piece in pieces if piece[0] != "same")
                    by_text[texts] = edits.setdefault(key, Edit(passage, pieces))
                if (edit := by_text.get(texts)) and edit.urls[-1:] != [result.url]:
                    edit.urls.append(result.url)
                    is_listed = True
            self.others += [] if is_listed else [result.url]
        return edits.values()

    def _is_shifted(self, edit: Edit, url: str) -> bool:
        """Whether pages have entered or left a list."""
        now, before = _page_links(self._results.get(url)), _page_links(self._results.earlier(url))
        moved = sorted(now.keys() ^ before.keys())
        labels = {now.get(each) or before.get(each) for each in moved}
        if all(text.strip() in labels for kind, text in edit.pieces if kind != "same"):
            return True
        return self._is_found(edit, moved)

    def _is_quote(self, edit: Edit, url: str) -> bool:
        """Whether it follows another page's edit. A word or two may do so by chance."""
        sources = sorted(_page_links(self._results.get(url)).keys() & self._origins)
        return len(words_of(edit.passage[2])) > _PHRASE and self._is_found(edit, sources)

    def _is_found(self, edit: Edit, sources: list[str]) -> bool:
        words = [words_of(line) for t in edit.passage[1:] if t for line in t.split(f" {BREAK}")]
        phrases = [
            "".join(line[start : start + _PHRASE]).strip()
            for line in words
            for start in range(0, len(line), _PHRASE)
        ]
        texts = [self._text_of(each) for each in sources[:_MOST_SOURCES] if each not in edit.urls]
        found = sum(any(phrase in text for text in texts) for phrase in phrases)
        return found >= _ECHOED * len(phrases)

    def _read(self, url: str) -> str:
        """The text of both its editions."""
        if self._text_of.cache_info().misses > _MOST_READ:
            return ""
        folder, now = self._spider.output.path, self._results.get(url)
        editions = edition_of(folder, now), edition_of(folder, self._results.earlier(url))
        lines = [line for each in editions if each for line in each.lines()]
        noted = now.notes.get(DIFFERENCES, ()) if now else ()  # history/ may be turned off.
        return " ".join([*lines, *(passage[1] for passage in noted)])

    def _origin_first(self, urls: list[str]) -> list[str]:
        """Lists link to the post that they quote. All link home, so the longer URL wins a tie."""
        if not 1 < len(urls) < _SITE_WIDE:
            return urls
        links = [_page_links(self._results.get(url)).keys() - {url} for url in urls]
        return sorted(urls, key=lambda url: (-sum(url in each for each in links), -len(url)))


def _page_links(result: Result | None) -> dict[str, str]:
    return result.links.found.get(Kind.PAGE, {}) if result else {}
