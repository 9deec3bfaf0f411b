"""changes.html: edited pages with their words marked, then new and gone ones, then the rest."""

from collections.abc import Iterable, Sequence
from itertools import islice
from urllib.parse import quote

from spider_base.markup.scan import scan
from spider_base.plugin import Change, Crawl, Result, Summary
from spider_base.text import counted
from spider_plugins.changes.editions import edition_of, is_html
from spider_plugins.changes.entries import Edit, Entries, Entry
from spider_plugins.changes.words import MAX_PASSAGES
from spider_plugins.reports.frame import escaped, framed, readable

_MOST_ENTRIES = 200  # Of each kind.
_MOST_LISTED = 1000
_MOST_MARKED = 1200  # Characters in one piece.
_FEW = 10  # An edit on more pages than this has no one page to be named after.


def render(spider: Crawl, summary: Summary, remark: str) -> str:
    return framed(spider.config, summary, "Changes", [remark], _Report(spider).body())


class _Report:
    def __init__(self, spider: Crawl) -> None:
        self._spider, self._results, self._folder = spider, spider.results, spider.output.path

    def body(self) -> str:
        finder = Entries(self._spider)
        entries = finder.find()
        own = [entry for entry in entries if not entry.is_echo]
        shown = own[: _MOST_ENTRIES - _FEW] + own[_MOST_ENTRIES - _FEW :][-_FEW:]
        cards = [self._edited(entry) for entry in shown if len(entry.urls) <= _FEW]
        rest: dict[str, list[str]] = {}
        for change in (Change.NEW, Change.GONE, Change.MOVED):
            count = 0
            for result in self._results.where(change=[change]):
                saved = result if change is Change.NEW else self._results.earlier(result.url)
                if saved and is_html(saved) and (count := count + 1) <= _MOST_ENTRIES:
                    cards.append(self._card(change, saved, _moved_to(result)))
                else:
                    rest.setdefault(change, []).append(result.url)
        cards += [self._edited(entry) for entry in shown if len(entry.urls) > _FEW]

        echoes = [entry for entry in entries if entry.is_echo]
        if lists := {url for entry in echoes for url in entry.urls}:
            inner = "".join(
                _links(entry.urls) + _words(entry.edits) for entry in echoes[:_MOST_ENTRIES]
            )
            title = f"{counted(len(lists), 'page')} changed only where other pages are listed"
            cards.append(_folded(title, inner))
        told = {url for entry in shown for url in entry.urls} | lists
        untold = {url for entry in own for url in entry.urls} - told
        rest[Change.CHANGED] = sorted([*finder.others, *untold])
        for name, urls in rest.items():
            if urls:
                cards.append(_folded(counted(len(urls), f"other {name} file"), _links(urls)))
        return "\n".join(cards) or '<section class="card"><h2>Nothing has changed.</h2></section>'

    def _edited(self, entry: Entry) -> str:
        result, count = self._results.get(entry.urls[0]), len(entry.urls)
        assert result
        inner = _words(entry.edits)
        if count > _FEW or (count > 1 and not self._is_quoted(entry)):
            return (
                f'<section class="card entry"><h2><b class="tag changed">changed</b> '
                f"The same on {count:,} pages</h2>{inner}"
                f'<p class="links">On {_link(result.url)}: {self._editions(result)}</p>'
                f"{_details(f'All {count:,} pages', _links(entry.urls))}</section>"
            )
        if count > 1:
            inner += _details(f"Also on {counted(count - 1, 'page')}", _links(entry.urls[1:]))
        return self._card(Change.CHANGED, result, inner)

    def _is_quoted(self, entry: Entry) -> bool:
        """Whether the other pages all link to the first, and it is not the home page."""
        first, *others = map(self._results.get, entry.urls)
        if not first or first.is_seed:
            return False
        return all(
            each and any(first.url in urls for urls in each.links.found.values()) for each in others
        )

    def _card(self, change: Change, result: Result, inner: str) -> str:
        edition = edition_of(self._folder, result)
        title = scan(edition.body, edition.content_type).title[:200] if edition else ""
        if change is Change.CHANGED:
            editions = self._editions(result)
        else:
            editions = _file(edition and edition.name, "saved copy")
        return (
            f'<section class="card entry"><h2><b class="tag {change}">{change}</b> '
            f"{escaped(title) or readable(result.url)}</h2>"
            f'<p class="links">{" · ".join(filter(None, [_link(result.url), editions]))}</p>'
            f"{inner}</section>"
        )

    def _editions(self, result: Result) -> str:
        old = edition_of(self._folder, self._results.earlier(result.url))
        return " · ".join(
            filter(
                None,
                [
                    _file(old and old.name, "before"),
                    _file(result.drawn or result.path, "now"),
                ],
            )
        )


def _words(edits: Sequence[Edit]) -> str:
    lines = []
    for edit in edits[:MAX_PASSAGES]:
        tags = (("span" if kind == "same" else kind, text) for kind, text in edit.pieces)
        parts = (f"<{tag}>{escaped(_cut(text))}</{tag}>" for tag, text in tags)
        lines.append(f'<p class="words">{" ".join(parts)}</p>')
    more = '<p class="soft">There are more edits; compare the two editions.</p>'
    return "".join(lines) + more * (len(edits) > MAX_PASSAGES)


def _moved_to(result: Result) -> str:
    return f'<p class="links">Now at {_link(result.location)}</p>' if result.location else ""


def _cut(text: str) -> str:
    return text.strip()[:_MOST_MARKED] + " …" * (len(text) > _MOST_MARKED)


def _file(name: str | None, label: str) -> str:
    return f'<a href="{escaped(quote(name))}">{label}</a>' if name else ""


def _link(url: str) -> str:
    return f'<a href="{escaped(url)}">{readable(url)}</a>'


def _links(urls: Iterable[str]) -> str:
    urls = iter(urls)
    items = "".join(f"<li>{_link(url)}" for url in islice(urls, _MOST_LISTED))
    return f"<ul>{items}{'<li>The rest are in pages.jsonl.' * any(urls)}</ul>"


def _details(title: str, inner: str) -> str:
    return f"<details><summary>{title}</summary>{inner}</details>"


def _folded(title: str, inner: str) -> str:
    return f'<section class="card entry">{_details(title, inner)}</section>'
