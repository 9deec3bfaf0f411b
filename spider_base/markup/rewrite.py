"""Points a saved page's links at local files.

HTML streams through turbohtml, which writes anew only the tags that were edited. XML, where
letter case counts, goes through lxml. Both ask `_Editor` what to change.
"""

import codecs
import html
import re
import string
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote

from frostwork import resolve_label
from turbohtml.rewrite import Element
from turbohtml.rewrite import rewrite as rewrite_html
from w3lib.encoding import html_body_declared_encoding

from spider_base.markup import syntaxes
from spider_base.markup.formats import (
    Format,
    decode,
    encoding_matters,
    encoding_of,
    has_charset,
    sniffable,
)
from spider_base.markup.places import ANY_ELEMENT, ELEMENTS, Place, places
from spider_base.urls import MAX_URL_LENGTH, resolve, resolve_all, route_of
from spider_base.values import Kind

Local = Callable[[str], str | None]  # A URL -> the relative URL of its file, if it is saved.
# A CSS variable -> the way from the folder of the stylesheet that uses it to the page's, as "../".
WayBack = Callable[[str], str]
Embed = Callable[[str], str | None]  # An image's URL -> a data: URL with its bytes.

_SELECTOR = ", ".join(
    [
        *sorted(ELEMENTS.keys() - {"a", "meta", "input", "table", "tr", "td", "th"}),
        *(
            "base",
            "form",
            "meta[http-equiv]",
            "input[src]",
            "[background]",
            r"a[xlink\:href]",
            '[style*="("]',
        ),
        *(f"[{name}]" for name in ANY_ELEMENT if name != "style"),
    ]
)
_PROLOGUE = re.compile(r"(?is)\ufeff?(?:\s++|<!--.*?-->|<[?!][^>]*+>|<(?:html|head)\b[^<>]*+>)*+")
_NO_ADDRESS = re.compile(r"^data:|\{\{|\$\{")  # The last two are a template's.
_VARIABLE = re.compile(r"(--[\w-]++)\s*+:[^;{}]*+$")
_MASK = re.compile(r"(?i)(?<!\w)mask(-image)?\s*+:[^;{}]*+$")
_MARK = "\ud800"  # No decoded text holds one.
_PIECE, _CUT = 2**20, "mini-spider-cut"
_MAX_NESTING = 5
_DECLARATION = 300  # Characters before a url(), in which its property is looked for.
# The router of Next.js takes clicks over, and from disk it would lead to no file.
_PLAIN_LINKS = (
    "location.protocol=='file:'&&window.addEventListener('click',"
    "e=>e.target.closest('a[href]')&&e.stopImmediatePropagation(),true)"
)
_XLINK = "{http://www.w3.org/1999/xlink}"


def _unencodable(error: UnicodeError) -> tuple[str | bytes, int]:
    """A byte that was no text goes back as it was, and a new character as a reference."""
    assert isinstance(error, UnicodeEncodeError)
    code = ord(error.object[error.start])
    return bytes([code & 0xFF]) if 0xDC80 <= code <= 0xDCFF else f"&#{code};", error.start + 1


codecs.register_error("mini_spider.markup", _unencodable)


def rewrite(
    body: bytes,
    content_type: str | None,
    form: Format,
    url: str,
    local: Local,
    refresh: str = "",
    way_back: WayBack | None = None,
    embed: Embed | None = None,
) -> bytes:
    """From disk there are no headers, so the copy itself tells its charset and its `refresh`."""
    encoding = encoding_of(body, content_type)
    editor = _Editor(url, "utf-8" if form is Format.CSS else encoding, local, way_back, embed)
    if "xml" in (content_type or "").partition(";")[0] and (copy := editor.xml(body, encoding)):
        return copy
    # A stylesheet or a script that declares none has the encoding of the page that loads it.
    has_own = form in (Format.CSS, Format.SCRIPT) and has_charset(content_type)
    if encoding.startswith(("utf-16", "iso2022", "replacement")) or (
        has_own and not body.isascii()
    ):  # Their bytes do not come back from text, or there is no other way to declare them.
        encoding, body = "utf-8", decode(body, encoding).encode("utf-8-sig")
    if form is Format.SCRIPT:
        return body
    text = body.decode(encoding, "surrogateescape")
    if refresh:
        text = _in_head(text, f'<meta http-equiv="refresh" content="{html.escape(refresh)}"/>')
    text = editor.stylesheet(text) if form is Format.CSS else editor.html(text)
    if (
        form is Format.HTML
        and encoding_matters(body, content_type)
        and not body.startswith(codecs.BOM_UTF8)
        and html_body_declared_encoding(sniffable(body)) != encoding
    ):
        text = _in_head(text, f'<meta charset="{resolve_label(encoding)}"/>')
    return text.encode(encoding, "mini_spider.markup")


def _in_head(text: str, tag: str) -> str:
    end = prologue.end() if (prologue := _PROLOGUE.match(text)) else 0
    return text[:end] + tag + text[end:]


def _with_fragment(target: str, fragment: str) -> str:
    """One that a redirect has set takes the place of the link's."""
    return target if "#" in target else target + fragment


def _in_pieces(text: str, handlers: list[tuple[str, Callable[[Element], None]]]) -> Iterator[str]:
    """The rewriter takes 220 bytes for each unclosed tag, so it gets a large page piece by piece.

    A piece may end wherever a tag of our own, put there, is read as a tag.
    """
    start, size = 0, _PIECE
    seen: list[object] = []
    while start < len(text):
        end = text.find("<", start + size)
        piece = text[start:] if end < 0 else text[start:end] + f"<{_CUT}>"
        seen.clear()
        try:
            copy = rewrite_html(piece, elements=[*handlers, (_CUT, seen.append)])
        except ValueError:  # It nests deeper than the rewriter follows.
            copy, seen[:] = piece, [piece]
        if end < 0 or seen:
            yield copy.replace(f"<{_CUT}>", "")
            start, size = len(text) if end < 0 else end, _PIECE
        else:
            size *= 2


class _Editor:
    def __init__(
        self,
        url: str,
        query_encoding: str,
        local: Local,
        way_back: WayBack | None = None,
        embed: Embed | None = None,
    ) -> None:
        self._url, self._query_encoding, self._local = url, query_encoding, local
        self._way_back, self._embed = way_back, embed
        self._is_stylesheet = False
        self._base: str | None = None
        self._targets: dict[str, str] = {}  # By the part of an anchor's href before its fragment.

    def stylesheet(self, text: str) -> str:
        self._is_stylesheet = True
        return self.css(text)

    def css(self, text: str) -> str:
        return self._splice(text, ANY_ELEMENT["style"])

    def html(self, text: str, depth: int = 0) -> str:
        def mark(element: Element) -> None:
            """To the rewriter this element holds text, so that is marked and edited afterwards."""
            element.prepend(_MARK + element.tag[0], html=True)
            element.append(_MARK, html=True)

        def edit(element: Element) -> None:
            attributes = {name: value or "" for name, value in element.attrs}
            if element.tag == "a":
                attributes.pop("href", None)  # `_anchor` has it.
            for name, value in self._edits(element.tag, attributes, depth).items():
                if value is None:
                    element.remove_attribute(name)
                else:
                    element.set_attribute(name, value)

        base, handlers = self._base, [(_SELECTOR, edit), ("a", self._anchor)]
        copy = "".join(_in_pieces(text, [*handlers, ("style, noscript", mark)]))
        if self._base != base:  # A <base> also counts for the links before it.
            return self.html(text, depth)
        parts = copy.split(_MARK)
        for number in range(1, len(parts), 2):
            tag, inner = parts[number][:1], parts[number][1:]
            is_markup = tag == "n" and depth < _MAX_NESTING
            parts[number] = self.html(inner, depth + 1) if is_markup else self.css(inner)
        return "".join(parts)

    def _anchor(self, element: Element) -> None:
        """Nearly all links are here, so this does the least it can."""
        href = element.get("href") or ""
        address, mark, fragment = href.partition("#")
        route = fragment[:1] in ("/", "!") and route_of(href)
        page = route and self._resolve(address or self._base or self._url)
        if route and (file := self._local(f"{page}{route}")):
            element.set_attribute("href", file)
            return
        route, _, heading = (route or "").partition("?id=")  # Docsify's link to a heading.
        if heading and (file := self._local(f"{page}{route}")):
            element.set_attribute("href", f"{file}#{heading}")
            return
        if address not in self._targets:
            self._targets[address] = self._splice(address or "#", ELEMENTS["a"]["href"]).rstrip("#")
        if href and (target := self._targets[address]) != address:
            element.set_attribute("href", _with_fragment(target, mark + fragment))

    def xml(self, body: bytes, encoding: str) -> bytes | None:
        """None if it is not well formed."""
        from lxml import etree  # Most crawls never load it.

        parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, huge_tree=True)
        with suppress(etree.XMLSyntaxError):
            root = etree.fromstring(decode(body, encoding).encode(), parser)
            before = etree.tostring(root)
            for element in root.iter("{*}*"):
                tag = etree.QName(element).localname.lower()
                attributes = {n.replace(_XLINK, "xlink:"): value for n, value in element.items()}
                for name, value in self._edits(tag, attributes, 0).items():
                    if value is None:
                        element.attrib.pop(name, "")
                    else:
                        element.set(name.replace("xlink:", _XLINK), value)
                if tag == "style" and element.text:
                    element.text = self.css(element.text)
            if etree.tostring(root) == before and encoding == "utf-8":
                return body
            return etree.tostring(root.getroottree(), encoding="utf-8", xml_declaration=True)
        return None

    def _edits(self, tag: str, attributes: Mapping[str, str], depth: int) -> dict[str, str | None]:
        """The attributes to change, with None for those to take out."""
        if tag == "link" and attributes.get("rel", "").strip().lower() == "canonical":
            return {}
        known = places(tag, attributes)
        edits: dict[str, str | None] = {}
        for name, value in attributes.items():
            place = known.get(name) or ANY_ELEMENT.get(name)
            if place and (edited := self._splice(value, place)) != value:
                edits[name] = edited
        if tag == "form" and (action := attributes.get("action", "#"))[:1] not in "#":
            is_static = action.endswith(".html") and attributes.get("method", "").lower() != "post"
            edits["action"] = (self._target if is_static else self._resolve)(action) or action
        if tag == "script" and "/_next/static/chunks/main" in attributes.get("src", ""):
            edits["onload"] = _PLAIN_LINKS
        if tag == "iframe" and "srcdoc" in attributes and depth < _MAX_NESTING:
            inner = _Editor(self._base or self._url, self._query_encoding, self._local)
            edits["srcdoc"] = inner.html(attributes["srcdoc"], depth + 1)
        # From disk, these would send the browser back to the server, or make it refuse the file.
        if tag == "base" and "href" in attributes:
            edits["href"] = None
            if self._base is None:
                self._base, self._targets = resolve(attributes["href"], self._url) or self._url, {}
        elif tag == "meta" and "security-policy" in attributes.get("http-equiv", "").lower():
            edits["http-equiv"] = None
        elif guards := attributes.keys() & {"integrity", "crossorigin"}:
            link = self._resolve(attributes.get("src") or attributes.get("href", ""))
            if link and self._local(link):
                edits |= dict.fromkeys(guards)
        return edits

    def _splice(self, value: str, place: Place) -> str:
        parts: list[str] = []
        position = 0
        for start, end, href, _ in place.syntax(value):
            if href[:1] == "#" and place.kind is not Kind.PAGE:  # A shape in the page's own SVG.
                continue
            if (target := self._target(href)) is not None:
                if place.syntax is syntaxes.css and ":" not in target.partition("#")[0]:
                    target = self._in_css(value[max(0, start - _DECLARATION) : start], href, target)
                if end - start < len(value):  # It stands among quotes, brackets or spaces.
                    target = re.sub(r"""['"()\\ <]""", lambda c: f"%{ord(c[0]):02X}", target)
                parts += value[position:start], target
                position = end
        return "".join(parts) + value[position:]

    def _in_css(self, before: str, href: str, target: str) -> str:
        """A url() in a variable is relative to wherever the variable is used, and browsers refuse
        a mask from disk. A data: URL works in both, but a page's variables often hold photos."""
        variable = _VARIABLE.search(before)
        if self._embed and ((variable and self._is_stylesheet) or _MASK.search(before)):
            _, mark, fragment = target.partition("#")
            if data := self._embed(self._resolve(href.strip().partition("#")[0])):
                return data + mark + fragment
        return self._way_back(variable[1]) + target if variable and self._way_back else target

    def _target(self, href: str) -> str | None:
        address, mark, fragment = href.strip().partition("#")
        base = self._base or self._url
        if (not address and base == self._url) or _NO_ADDRESS.search(address):
            return None
        url = self._resolve(address) if address else base
        if not 0 < len(url) <= MAX_URL_LENGTH:
            return None
        if not fragment.isascii():
            fragment = quote(fragment, string.punctuation, errors="replace")
        return _with_fragment(self._local(url) or url, mark + fragment)

    def _resolve(self, href: str) -> str:
        href = href if href.isascii() else re.sub("[\udc80-\udcff]", "\ufffd", href)
        return resolve_all([href], self._base or self._url, self._query_encoding)[0]
