"""Changed pages -> what a reader wants to know: each edit once, with the pages that show it.

One edit to a post also changes the lists that quote it, and one deleted post moves all others up.
Such a passage is an echo: its words are those of another page, to which its own page links.
"""

from dataclasses import dataclass, field
from functools import lru_cache

from spider_base.plugin import DEPARTURES, Change, Crawl, Kind, Result, Role
from spider_plugins.changes.compare import DIFFERENCES
from spider_plugins.changes.editions import edition_of, is_html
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
    count: int = 0  # Pages so far with this old and new text.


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
        self._count = 0
        self.others: list[str] = []  # Changed URLs with no words to show.

    def find(self) -> list[Entry]:
        """Those on the fewest pages first."""
        groups = self._edits()
        pages = sum(1 for _ in self._results.where(role=Role.PAGE, saved=True)) if groups else 0
        many, local, shared = min(_SITE_WIDE, max(3, pages / 2)), list[Edit](), list[Edit]()
        for group in groups:  # The same words in other sentences are one edit only if all have it.
            if len(urls := sorted({url for edit in group for url in edit.urls})) < many:
                local += group
            else:
                shared.append(Edit(group[0].passage, group[0].pieces, urls))
        edits = local + shared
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

    def _edits(self) -> list[list[Edit]]:
        """Grouped by the words that were removed and added."""
        groups: dict[tuple[Piece, ...], list[Edit]] = {}
        by_text: dict[tuple[str, ...], Edit] = {}
        for result in self._results.where(change=[Change.CHANGED]):
            self._origins.add(result.url)
            is_listed = False
            for passage in result.notes.get(DIFFERENCES, ()):
                edit = by_text.get(texts := tuple(passage[1:]))
                # What stands before a passage tells it apart, until many pages have it.
                is_new = not edit or (edit.passage != passage and edit.count < _SITE_WIDE)
                if is_new and self._count < _MOST_EDITS:
                    pieces, self._count = marked(passage), self._count + 1
                    edit = by_text[texts] = Edit(passage, pieces, count=edit.count if edit else 0)
                    groups.setdefault(tuple(p for p in pieces if p[0] != "same"), []).append(edit)
                if edit and edit.urls[-1:] != [result.url]:
                    edit.urls.append(result.url)
                    edit.count, is_listed = edit.count + 1, True
            self.others += [] if is_listed else [result.url]
        return list(groups.values())

    def _is_shifted(self, edit: Edit, url: str) -> bool:
        """Whether pages have entered or left a list."""
        now, before = _page_links(self._results.get(url)), _page_links(self._results.earlier(url))
        moved = sorted(now.keys() ^ before.keys())
        labels = {now.get(each) or before.get(each): each for each in moved}
        targets = [labels.get(text.strip()) for kind, text in edit.pieces if kind != "same"]
        if all(targets):  # Only links differ. That is news, unless a list has moved along.
            return any(map(self._has_a_card, moved)) or len(moved) > len(targets)
        return self._is_found(edit, moved)

    def _has_a_card(self, url: str) -> bool:
        result = self._results.get(url)
        is_new = result and result.change == Change.NEW and is_html(result)
        return bool(is_new or (result and result.change in DEPARTURES))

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
