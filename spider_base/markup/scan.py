"""One pass over a page's bytes gives its links, anchors and facts. It builds no tree.

frostwork does the pass, and lets go of the GIL for it. Its selectors are made from the table in
places.py. Each costs time on every element, so the rarer ones have a pass of their own.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import zip_longest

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
Hrefs = dict[str, dict[str, str]]  # kind -> href less its fragment -> link text

# Elements whose attributes are read together, and what else to read of each. None of them can
# hold another: frostwork takes quadratic time on nested groups, such as unclosed anchors.
_GROUPS = {
    "link": ("rel", "as", "type"),
    "meta": ("name", "property"),
    "img": ("alt", "title"),
    "area": ("alt", "title"),
    "iframe": ("srcdoc",),
    "source": (),
    "input": (),
    "param": (),
}
# Pages have many <meta> tags, and few hold a link or a rule for robots.
_ONLY = {
    "meta": """meta:is([http-equiv*="refresh" i], [property*=":image" i], [name*=":image" i],
        [content*="no" i])"""
}

# Most pages have their links in these places only. Any other place costs a second pass.
_USUAL_GROUPS = "link", "meta", "img", "source", "iframe"
_USUAL_COLUMNS = {
    "script::attr(src)": ELEMENTS["script"]["src"],
    '[style*="("]::attr(style)': ANY_ELEMENT["style"],
    "style::text": ANY_ELEMENT["style"],
}
_SIGNS_OF_OTHERS = {
    # The commonest elements are ruled out first, which is quicker.
    "rare tag": """:not(span):not(a):not(div):not(code):not(li):is(video, audio, image, use, base,
        feimage, frame, object, param, template, area, embed, track, bgsound, input[src],
        script[href], [background])""",
    "rare attribute": ":is([data-bg], [data-background], [data-background-image])",
}
# A template's content is a pattern for scripts to fill in, unless it is a shadow root.
_INERT = "template:not([shadowrootmode])"


class _Pass:
    def __init__(self, groups: Iterable[str], columns: Mapping[str, Place]) -> None:
        self._groups, self._columns, self.schema = sorted(groups), columns, frostwork.Page()
        for selector in columns:
            self.schema.field_all(selector, selector)
        for tag in self._groups:
            names = *ELEMENTS[tag], *_GROUPS[tag], *ONLY_IF.get(tag, ())[:1]
            self.schema.many(tag, _ONLY.get(tag, tag), {name: f"::attr({name})" for name in names})

    def add_links(self, item: frostwork.Item, hrefs: Hrefs) -> None:
        for tag in self._groups:
            read = _head_links if tag in _HEAD else _links_of
            for row in item.value(tag):
                for href, kind, text in read(tag, *row.items()):
                    hrefs.setdefault(kind, {}).setdefault(href, text)
        for selector, place in self._columns.items():
            for value in item.get_all(selector):
                add_spans(hrefs, place.syntax(value), place.kind)


def _other_columns() -> dict[str, Place]:
    """A selector for each attribute and way to read it."""
    tags: defaultdict[tuple[str, Place], list[str]] = defaultdict(list)
    for tag, known in [*ELEMENTS.items(), ("*", ANY_ELEMENT)]:
        for name, place in () if tag in _GROUPS else known.items():
            if (tag, name) not in (("a", "href"), ("*", "style")):
                tags[name.replace(":", r"\:"), place].append(tag)
    return {f":is({', '.join(each)})::attr({name})": place for (name, place), each in tags.items()}


def _with_anchor_texts(schema: frostwork.Page, anchor: str) -> frostwork.Page:
    schema.field_all("hrefs", f"{anchor}::attr(href)")
    schema.field_all("stream", f"{anchor}::attr(href), {anchor} ::text, {anchor} img::attr(alt)")
    return schema


@cache
def _first_pass(anchors: bool) -> _Pass:
    first = _Pass(_USUAL_GROUPS, _USUAL_COLUMNS)
    schema = _with_anchor_texts(first.schema, 'a[href]:not([href^="#"])')
    schema.field_all("code", "script::text")
    schema.field("rare link", r"*::attr(xlink\:href)")
    for name, selector in _SIGNS_OF_OTHERS.items():
        schema.one(name, selector, {})
    if anchors:
        schema.field_all("anchors", "[id]::attr(id), a::attr(name)")
        schema.field_all("own", 'a[href^="#"]::attr(href)')
    return first


@cache
def _second_pass() -> _Pass:
    second = _Pass(_GROUPS.keys() - set(_USUAL_GROUPS), _other_columns())
    second.schema.field("base", "base::attr(href)")
    second.schema.field("inert", f"{_INERT} *::attr(href), {_INERT} *::attr(src)")
    return second


@cache
def _hyperlinks_pass() -> frostwork.Page:
    return _with_anchor_texts(_Pass(("img", "area"), {}).schema, "a[href]")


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
    first = _first_pass(anchors).schema.extract(body, label)
    is_usual = all(first.value(name) is None for name in ("rare link", *_SIGNS_OF_OTHERS))
    second = None if is_usual else _second_pass().schema.extract(body, label)
    if second and has_templates and second.get("inert") is not None:
        body = _without_templates(decode(body, encoding_of(body, content_type)))
        return scan(body, UTF_8, anchors=anchors, has_templates=False)

    pages = _anchor_texts(first, keep_fragments=False)
    hrefs: Hrefs = {Kind.PAGE: pages}
    for href in [href for href in pages if ":" in href and not href.startswith("http")]:
        add_spans(hrefs, syntaxes.single(href), Kind.PAGE, pages.pop(href))  # It may be a script.
    _first_pass(anchors).add_links(first, hrefs)
    if second:
        _second_pass().add_links(second, hrefs)
    for code in first.get_all("code"):
        if "import" in code:
            read = scripts.import_map_links if scripts.JSON.match(code) else scripts.script_links
            add_found(hrefs, read(code))
    for row in first.value("iframe"):
        if 0 < len(inner := row["srcdoc"] or "") < _MAX_SRCDOC:
            for kind, texts in scan(inner.encode(), UTF_8).hrefs.items():
                hrefs.setdefault(kind, {}).update(texts)
    areas = [row["href"] or "" for row in second.value("area")] if second else []
    raw = list({*first.get_all("hrefs"), *first.get_all("own"), *areas}) if anchors else []
    links, metas = first.value("link"), first.value("meta")
    rules = ((row["name"], (row["content"] or "").lower()) for row in metas)
    refreshes = (row for row in metas if (row["http-equiv"] or "").lower() == "refresh")
    return Scan(
        {str(kind): texts for kind, texts in hrefs.items()},  # Strings are quicker to unpickle.
        anchors,
        first.get_all("anchors"),
        raw,
        first.get_all("code"),
        next((row["href"] for row in links if "canonical" in (row["rel"] or "").lower()), None),
        [f"{name}: {content}" for name, content in rules if name and "no" in content],
        any(any(syntaxes.refresh(row["content"] or "")) for row in refreshes),
        second.get("base") if second else None,
        label,
        body,
    )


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
    areas = {row["href"]: _label(row) for row in item.value("area") if row["href"]}
    return areas | _anchor_texts(item, keep_fragments=True)


def _links_of(tag: str, *row: tuple[str, str | None]) -> list[tuple[str, str, str]]:
    attributes = {name: value for name, value in row if value is not None}
    hrefs: Hrefs = {}
    for name, place in places(tag, attributes).items():
        if name in attributes:
            add_spans(hrefs, place.syntax(attributes[name]), place.kind, _label(attributes))
    return [(href, kind, text) for kind, texts in hrefs.items() for href, text in texts.items()]


# A site's pages have most of these in common.
_HEAD, _head_links = ("link", "meta"), lru_cache(maxsize=256)(_links_of)


def add_spans(hrefs: Hrefs, spans: Iterable[syntaxes.Span], kind: Kind, text: str = "") -> Hrefs:
    for span in spans:
        if span.href[:5] != "data:":
            hrefs.setdefault(span.kind or kind, {}).setdefault(span.href.partition("#")[0], text)
    return hrefs


def add_found(hrefs: Hrefs, found: scripts.Found) -> None:
    for kind, href in found:
        add_spans(hrefs, syntaxes.single(href), kind)


def _anchor_texts(item: frostwork.Item, *, keep_fragments: bool) -> dict[str, str]:
    """The stream is each href followed by the pieces of its text, so the hrefs cut it up."""
    hrefs, stream = item.get_all("hrefs"), item.get_all("stream")
    alts = {row["alt"] for row in item.value("img")}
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


def _label(row: Mapping[str, str | None]) -> str:
    label = row.get("alt") or row.get("title")
    return " ".join(label.split())[:MAX_TEXT_LENGTH] if label else ""


def _without_templates(text: str) -> bytes:
    from turbohtml.rewrite import rewrite  # Slow to import, and few pages need it.

    with suppress(ValueError):  # They nest deeper than the rewriter follows.
        text = rewrite(text, elements=[(_INERT, lambda template: template.set_content(""))])
    return text.encode()
