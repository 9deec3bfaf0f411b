"""One pass over a page's bytes gives its links, anchors and facts. It builds no tree.

frostwork does the pass, and lets go of the GIL for it. Its selectors are made from the table in
places.py. Each costs time on every element, so there are as few as the table allows.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import frostwork

from spider_base.markup import syntaxes
from spider_base.markup.formats import decode
from spider_base.markup.places import ANY_ELEMENT, ELEMENTS, ONLY_IF, Place, places
from spider_base.urls import resolve
from spider_base.values import Kind

MAX_TEXT_LENGTH = 200
_MAX_SRCDOC = 2**20
Hrefs = dict[str, dict[str, str]]  # kind -> href less its fragment -> link text

# Elements whose attributes are read together, and what else to read of each. None of them can
# hold another: frostwork takes quadratic time on nested groups, such as unclosed anchors.
_GROUPS = {
    "link": ("rel", "as"),
    "meta": ("name",),
    "img": ("alt", "title"),
    "area": ("alt", "title"),
    "iframe": ("srcdoc",),
    "source": (),
    "input": (),
    "param": (),
}


def _columns() -> dict[str, Place]:
    """A selector for each attribute and way to read it, on all the other elements."""
    tags: defaultdict[tuple[str, Place], list[str]] = defaultdict(list)
    for tag in ELEMENTS.keys() - _GROUPS.keys():
        for name, place in ELEMENTS[tag].items():
            if (tag, name) != ("a", "href"):
                tags[name, place].append(tag)
    columns = {}
    for (name, place), each in tags.items():
        # Testing for the attribute first is quicker, but frostwork cannot if it has a prefix.
        first, name = ("", name.replace(":", r"\:")) if ":" in name else (f"[{name}]", name)
        columns[f"{first}:is({', '.join(sorted(each))})::attr({name})"] = place
    for name, place in ANY_ELEMENT.items():
        condition = '*="("' if name == "style" else ""
        columns[f"[{name}{condition}]::attr({name})"] = place
    return dict(sorted(columns.items())) | {"style::text": ANY_ELEMENT["style"]}


_COLUMNS = _columns()
# A template's content is a pattern for scripts to fill in, unless it is a shadow root.
_INERT = "template:not([shadowrootmode])"


def _schema() -> frostwork.Page:
    schema = frostwork.Page()
    schema.field_all("hrefs", "a::attr(href)")
    schema.field_all("stream", "a::attr(href), a[href] ::text, a[href] img::attr(alt)")
    schema.field_all("anchors", "[id]::attr(id), a::attr(name)")
    schema.field("base", "base::attr(href)")
    schema.field("inert", f"{_INERT} *::attr(href), {_INERT} *::attr(src)")
    for selector in _COLUMNS:
        schema.field_all(selector, selector)
    for tag, more in _GROUPS.items():
        names = *ELEMENTS[tag], *more, *ONLY_IF.get(tag, ())[:1]
        schema.many(tag, tag, {name: f"::attr({name})" for name in names})
    return schema


_SCHEMA = _schema()


@dataclass(frozen=True)
class Scan:
    hrefs: Hrefs
    anchors: list[str]  # What a #fragment can name.
    base: str | None  # These two are as the page writes them.
    canonical: str | None
    robots: list[str]  # Its robots tags, in the form of X-Robots-Tag headers.
    _item: frostwork.Item
    _body: bytes
    _encoding: str

    def base_for(self, url: str) -> str:
        """What the page's relative links start from, if it came from `url`."""
        return url if self.base is None else resolve(self.base, url) or url

    def hyperlinks(self) -> dict[str, str]:
        """Each href of an <a> or <area>, with its fragment, and its link text."""
        areas = {row["href"]: _label(row) for row in self._item.value("area") if row["href"]}
        return areas | _anchor_texts(self._item, keep_fragments=True)

    @cached_property
    def text(self) -> str:
        """The words that a reader sees. Few callers want them, so they take a pass of their own."""
        return self._joined(":not(script):not(style)::text")

    @cached_property
    def title(self) -> str:
        return self._joined("head title::text")

    def _joined(self, selector: str) -> str:
        [parts] = frostwork.extract(self._body, [selector], self._encoding)
        return " ".join(" ".join(parts).split())


def scan(body: bytes, encoding: str) -> Scan:
    item = _SCHEMA.extract(body, encoding)
    if item.get("inert") is not None:
        item = _SCHEMA.extract(_without_templates(decode(body, encoding)), "utf-8")

    hrefs: Hrefs = {Kind.PAGE: _anchor_texts(item, keep_fragments=False)}
    pages, robots, canonical = hrefs[Kind.PAGE], [], None
    for href in [href for href in pages if ":" in href and not href.startswith("http")]:
        add_spans(hrefs, syntaxes.single(href), Kind.PAGE, pages.pop(href))  # It may be a script.
    for tag in _GROUPS:
        for row in item.value(tag):
            attributes = {name: value for name, value in row.items() if value is not None}
            for name, place in places(tag, attributes).items():
                if name in attributes:
                    add_spans(hrefs, place.syntax(attributes[name]), place.kind, _label(row))
            if tag == "meta" and "no" in (content := attributes.get("content", "").lower()):
                robots.append(f"{attributes.get('name')}: {content}")
            elif tag == "link" and "canonical" in attributes.get("rel", "").lower().split():
                canonical = canonical or attributes.get("href")
            elif 0 < len(inner := attributes.get("srcdoc", "")) < _MAX_SRCDOC:
                for kind, texts in scan(inner.encode(), "utf-8").hrefs.items():
                    hrefs.setdefault(kind, {}).update(texts)
    for selector, place in _COLUMNS.items():
        for value in item.get_all(selector):
            add_spans(hrefs, place.syntax(value), place.kind)
    anchors = item.get_all("anchors")
    return Scan(hrefs, anchors, item.get("base"), canonical, robots, item, body, encoding)


def add_spans(hrefs: Hrefs, spans: Iterable[syntaxes.Span], kind: Kind, text: str = "") -> Hrefs:
    for span in spans:
        if span.href[:5] != "data:":
            hrefs.setdefault(span.kind or kind, {}).setdefault(span.href.partition("#")[0], text)
    return hrefs


def _anchor_texts(item: frostwork.Item, *, keep_fragments: bool) -> dict[str, str]:
    """The stream is each href followed by the pieces of its text, so the hrefs cut it up."""
    hrefs, stream = item.get_all("hrefs"), item.get_all("stream")
    start, find = -1, stream.index
    starts = [start := find(href, start + 1) for href in hrefs]
    if not keep_fragments:
        hrefs = [href.partition("#")[0] for href in hrefs]
    texts: dict[str, str] = {}
    alts = {row["alt"] for row in item.value("img")}
    for href, (start, end) in zip(hrefs, pairwise([*starts, len(stream)]), strict=True):
        if href not in texts:  # Most of a page's links are repeats.
            pieces = stream[start + 1 : end]
            if len(pieces) > 1 and not alts.isdisjoint(pieces):  # An image only stands in for text.
                pieces = [each for each in pieces if each.strip() and each not in alts] or pieces
            texts[href] = " ".join("".join(pieces).split())[:MAX_TEXT_LENGTH]
    return texts


def _label(row: Mapping[str, str | None]) -> str:
    label = row.get("alt") or row.get("title")
    return " ".join(label.split())[:MAX_TEXT_LENGTH] if label else ""


def _without_templates(text: str) -> bytes:
    from turbohtml.rewrite import rewrite  # Slow to import, and few pages need it.

    with suppress(ValueError):  # They nest deeper than the rewriter follows.
        text = rewrite(text, elements=[(_INERT, lambda template: template.set_content(""))])
    return text.encode()
