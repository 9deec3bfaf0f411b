"""One pass over a page's bytes gives its links, anchors and facts. It builds no tree.

frostwork does the pass, and lets go of the GIL for it. Its selectors are made from the table in
places.py. Each costs time on every element, so the rarer ones have a pass of their own.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import zip_longest
from typing import NamedTuple

import frostwork
from w3lib.encoding import http_content_type_encoding

from spider_base.markup import scripts, syntaxes
from spider_base.markup.formats import decode, encoding_of, sniffable
from spider_base.markup.places import ANY_ELEMENT, ELEMENTS, ONLY_IF, Place, places
from spider_base.urls import resolve, resolve_texts
from spider_base.values import NO_LINKS, Kind, Links

MAX_TEXT_LENGTH = 200
UTF_8 = "text/html; charset=utf-8"
_MAX_SRCDOC = 2**20
_STYLE = ANY_ELEMENT["style"]
_TAG_END = re.compile(r"\W")
Hrefs = dict[str, dict[str, str]]  # kind -> href less its fragment -> link text

# Elements that the pass gives as markup, and what to read of each beside its links. None of them
# can hold another, which would take quadratic time. A site's pages have most of them in common.
_TEXT = "::text"
_WHOLE = {
    "link": ("rel", "as", "type"),
    "meta": ("name", "property"),
    "img": ("alt", "title"),
    "area": ("alt", "title"),
    "iframe": ("srcdoc",),
    "script": (_TEXT,),
    "style": (_TEXT,),
    "source": (),
    "input": (),
    "param": (),
}
# Pages have many of these, and few hold a link or a rule for robots.
_ONLY = {
    "meta": """meta[http-equiv*="refresh" i], meta[property*=":image" i], meta[name*=":image" i],
        meta[content*="no" i]""",
    "input": "input[src]",
}
_LONGEST_CACHED = 2000
_UNCOMMON = ":not(span):not(a):not(div):not(code):not(li)"  # Ruling these out first is quicker.
# Most pages have their links in those elements, in <a> and in styles. Others cost a second pass.
_SIGNS_OF_OTHERS = {
    "rare tag": f"""{_UNCOMMON}:is(video, audio, image, use, base, feimage, frame, object, template,
        embed, track, bgsound, [background])""",
    "rare attribute": ":is([data-bg], [data-background], [data-background-image])",
}
# A template's content is a pattern for scripts to fill in, unless it is a shadow root.
_INERT = "template:not([shadowrootmode])"


class _Element(NamedTuple):
    tag: str
    values: dict[str, str]  # Its attributes, and its text.
    links: list[tuple[str, str, str]]  # Each href, with its kind and its text.


def _read(markup: str) -> _Element:
    tag = _TAG_END.split(markup[1:10])[0].lower()
    found = _element_pass(tag).extract(markup).to_dict()
    values = {name: value for name, value in found.items() if value is not None}
    hrefs: Hrefs = {}
    for name, place in ({_TEXT: _STYLE} if tag == "style" else places(tag, values)).items():
        if name in values:
            add_spans(hrefs, place.syntax(values[name]), place.kind, _label(values))
    links = [(href, kind, text) for kind, texts in hrefs.items() for href, text in texts.items()]
    return _Element(tag, values, links)


_read_again = lru_cache(maxsize=512)(_read)


def _elements(item: frostwork.Item) -> list[_Element]:
    found = item.get_all("elements")
    return [_read(each) if len(each) > _LONGEST_CACHED else _read_again(each) for each in found]


def _values_of(tag: str, elements: list[_Element]) -> list[dict[str, str]]:
    return [each.values for each in elements if each.tag == tag]


def _attribute(name: str) -> str:
    return "::attr({})".format(name.replace(":", r"\:"))


@cache
def _element_pass(tag: str) -> frostwork.Page:
    schema = frostwork.Page()
    for name in (*ELEMENTS.get(tag, ()), *_WHOLE[tag], *ONLY_IF.get(tag, ())[:1]):
        schema.field(name, tag + (name if name == _TEXT else _attribute(name)))
    return schema


@cache
def _other_columns() -> dict[str, Place]:
    """A selector for each attribute and way to read it."""
    tags: defaultdict[tuple[str, Place], list[str]] = defaultdict(list)
    for tag, known in [*ELEMENTS.items(), ("*", ANY_ELEMENT)]:
        for name, place in () if tag in _WHOLE else known.items():
            if (tag, name) not in (("a", "href"), ("*", "style")):
                tags[_attribute(name), place].append(tag)
    return {f":is({', '.join(each)}){name}": place for (name, place), each in tags.items()}


def _links_pass(anchor: str, elements: str) -> frostwork.Page:
    schema = frostwork.Page()
    schema.field_all("hrefs", f"{anchor}::attr(href)")
    schema.field_all("stream", f"{anchor}::attr(href), {anchor} ::text, {anchor} img::attr(alt)")
    schema.field_all("elements", elements)
    return schema


@cache
def _first_pass(anchors: bool) -> frostwork.Page:
    whole = ", ".join(_ONLY.get(tag, tag) for tag in _WHOLE)
    schema = _links_pass('a[href]:not([href^="#"])', f"{_UNCOMMON}:is({whole})")
    schema.field_all("styles", '[style*="("]::attr(style)')
    schema.field("rare link", "*" + _attribute("xlink:href"))
    for name, selector in _SIGNS_OF_OTHERS.items():
        schema.one(name, selector, {})
    if anchors:
        schema.field_all("anchors", "[id]::attr(id), a::attr(name)")
        schema.field_all("own", 'a[href^="#"]::attr(href)')
    return schema


@cache
def _second_pass() -> frostwork.Page:
    schema = frostwork.Page()
    for selector in _other_columns():
        schema.field_all(selector, selector)
    schema.field("base", "base::attr(href)")
    schema.field("inert", f"{_INERT} *::attr(href), {_INERT} *::attr(src)")
    return schema


@cache
def _hyperlinks_pass() -> frostwork.Page:
    return _links_pass("a[href]", ":is(img, area)")


_META = frostwork.Page()
_META.many("meta", "meta", {name: f"::attr({name})" for name in ("name", "property", "content")})


@dataclass
class Scan:
    hrefs: Hrefs
    has_anchors: bool
    anchors: list[str]  # What a #fragment can name.
    raw_hrefs: list[str]  # With `anchors`, each href of an <a> or <area>, with its fragment.
    inline_scripts: list[str]
    canonical: str | None  # As the page writes it.
    robots: list[str]  # The <meta> tags that may be for robots, as X-Robots-Tag headers would be.
    sends_on: bool  # A <meta> tag sends the browser to another URL.
    _base: str | None
    _encoding: str | None
    body: bytes  # For the further passes.
    links: Links = NO_LINKS  # The hrefs as URLs. See `scan_page`.

    @property
    def meta_tags(self) -> list[tuple[str, str]]:
        """The name or property, and the content. It is a pass."""
        rows = _META.extract(self.body, self._encoding).value("meta")
        return [((r["property"] or r["name"] or "").lower(), r["content"] or "") for r in rows]

    def base_for(self, url: str) -> str:
        """What the page's relative links start from, if it came from `url`."""
        return url if self._base is None else resolve(self._base, url) or url

    def hyperlinks(self) -> dict[str, str]:
        """Each href of an <a> or <area>, with its fragment, and its link text. It is a pass."""
        return hyperlinks(self.body, self._encoding)

    def values(self, *selectors: str) -> list[list[str]]:
        """For each CSS selector that ends in ::attr(NAME) or ::text, its matches. It is a pass."""
        return frostwork.extract(self.body, list(selectors), self._encoding)

    def first_values(self, *selectors: str) -> list[str | None]:
        """The same, but the pass ends when each has one. An element gives its markup."""
        item = _firsts(selectors).extract(self.body, self._encoding)
        return [item.get(str(number)) for number in range(len(selectors))]

    @cached_property
    def text(self) -> str:
        """The words that a reader sees. Few callers want them, so they take a pass of their own."""
        [parts] = self.values(":not(script):not(style)::text")
        return " ".join(" ".join(parts).split())

    @cached_property
    def title(self) -> str:
        return " ".join((self.first_values("head title::text")[0] or "").split())


@lru_cache(maxsize=64)
def _firsts(selectors: tuple[str, ...]) -> frostwork.Page:
    schema = frostwork.Page()
    for number, selector in enumerate(selectors):
        schema.field(str(number), selector)
    return schema


def scan(
    body: bytes, content_type: str | None, *, anchors: bool = False, has_templates: bool = True
) -> Scan:
    """Without `anchors`, it is quicker, and leaves out ids and the links to the page's own."""
    body, label = sniffable(body), http_content_type_encoding(content_type)
    first = _first_pass(anchors).extract(body, label)
    is_usual = all(first.value(name) is None for name in ("rare link", *_SIGNS_OF_OTHERS))
    second = None if is_usual else _second_pass().extract(body, label)
    if second and has_templates and second.get("inert") is not None:
        body = _without_templates(decode(body, encoding_of(body, content_type)))
        return scan(body, UTF_8, anchors=anchors, has_templates=False)

    elements = _elements(first)
    codes = [each[_TEXT] for each in _values_of("script", elements) if _TEXT in each]
    hrefs = _hrefs(first, second, elements)
    for code in codes:
        if "import" in code:
            read = scripts.import_map_links if scripts.JSON.match(code) else scripts.script_links
            add_found(hrefs, read(code))
    for frame in _values_of("iframe", elements):
        if 0 < len(inner := frame.get("srcdoc", "")) < _MAX_SRCDOC:
            for kind, texts in scan(inner.encode(), UTF_8).hrefs.items():
                hrefs.setdefault(kind, {}).update(texts)
    areas = (each.get("href", "") for each in _values_of("area", elements))
    raw = list({*first.get_all("hrefs"), *first.get_all("own"), *areas}) if anchors else []
    links, metas = _values_of("link", elements), _values_of("meta", elements)
    rules = ((each.get("name"), each.get("content", "").lower()) for each in metas)
    refreshes = (each for each in metas if each.get("http-equiv", "").lower() == "refresh")
    canonicals = (each.get("href") for each in links if "canonical" in each.get("rel", "").lower())
    return Scan(
        {str(kind): texts for kind, texts in hrefs.items()},  # Strings are quicker to unpickle.
        anchors,
        first.get_all("anchors"),
        raw,
        codes,
        next(canonicals, None),
        [f"{name}: {content}" for name, content in rules if name and "no" in content],
        any(any(syntaxes.refresh(each.get("content", ""))) for each in refreshes),
        second.get("base") if second else None,
        label,
        body,
    )


def _hrefs(first: frostwork.Item, second: frostwork.Item | None, elements: list[_Element]) -> Hrefs:
    pages = _anchor_texts(first, elements, keep_fragments=False)
    hrefs: Hrefs = {Kind.PAGE: pages}
    for href in [href for href in pages if ":" in href and not href.startswith("http")]:
        add_spans(hrefs, syntaxes.single(href), Kind.PAGE, pages.pop(href))  # It may be a script.
    for element in elements:
        for href, kind, text in element.links:
            texts = hrefs.setdefault(kind, {})
            texts[href] = texts.get(href) or text
    columns = [(first.get_all("styles"), _STYLE)]
    if second:
        columns += ((second.get_all(name), place) for name, place in _other_columns().items())
    for values, place in columns:
        for value in values:
            add_spans(hrefs, place.syntax(value), place.kind)
    return hrefs


def scan_page(body: bytes, content_type: str | None, url: str, anchors: bool) -> Scan:
    """With its `links`. It may be made in another process, so a body that the caller has is left
    out."""
    found = scan(body, content_type, anchors=anchors)
    is_ascii = "".join(map("".join, found.hrefs.values())).isascii()
    base, encoding = found.base_for(url), "utf-8" if is_ascii else encoding_of(body, content_type)
    urls = ((kind, resolve_texts(texts, base, encoding)) for kind, texts in found.hrefs.items())
    links = Links({kind: texts for kind, texts in urls if texts}, {})
    found.links = links._replace(packed=links.pack())
    found.body = b"" if found.body is body else found.body
    return found


def hyperlinks(body: bytes, encoding: str | None) -> dict[str, str]:
    item = _hyperlinks_pass().extract(sniffable(body), encoding)
    elements = _elements(item)
    areas = {
        each["href"]: _label(each) for each in _values_of("area", elements) if each.get("href")
    }
    return areas | _anchor_texts(item, elements, keep_fragments=True)


def add_spans(hrefs: Hrefs, spans: Iterable[syntaxes.Span], kind: Kind, text: str = "") -> Hrefs:
    for span in spans:
        if span.href[:5] != "data:":
            hrefs.setdefault(span.kind or kind, {}).setdefault(span.href.partition("#")[0], text)
    return hrefs


def add_found(hrefs: Hrefs, found: scripts.Found) -> None:
    for kind, href in found:
        add_spans(hrefs, syntaxes.single(href), kind)


def _anchor_texts(
    item: frostwork.Item, elements: list[_Element], *, keep_fragments: bool
) -> dict[str, str]:
    """The stream is each href followed by the pieces of its text, so the hrefs cut it up."""
    hrefs, stream = item.get_all("hrefs"), item.get_all("stream")
    alts = {each.get("alt") for each in _values_of("img", elements)}
    texts: dict[str, str] = {}
    start, find = 1, stream.index
    for href, following in zip_longest(hrefs, hrefs[1:]):
        end = len(stream) if following is None else find(following, start)
        href = href if keep_fragments else href.partition("#")[0]
        if href not in texts:  # Most of a page's links are repeats.
            pieces = stream[start:end]
            if end - start > 1 and not alts.isdisjoint(pieces):  # An image stands in for text only.
                pieces = [each for each in pieces if each.strip() and each not in alts] or pieces
            texts[href] = " ".join("".join(pieces).split())[:MAX_TEXT_LENGTH]
        start = end + 1
    return texts


def _label(values: Mapping[str, str]) -> str:
    label = values.get("alt") or values.get("title")
    return " ".join(label.split())[:MAX_TEXT_LENGTH] if label else ""


def _without_templates(text: str) -> bytes:
    from turbohtml.rewrite import rewrite  # Slow to import, and few pages need it.

    with suppress(ValueError):  # They nest deeper than the rewriter follows.
        text = rewrite(text, elements=[(_INERT, lambda template: template.set_content(""))])
    return text.encode()
