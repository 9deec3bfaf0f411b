"""Points a saved page's links at local files, and changes no other byte.

The source is edited in place, since a parser's output is never quite its input. It is read as
Latin-1, in which every byte is one character; only values that hold links are really decoded.
"""

import html
import re
import string
from collections.abc import Callable
from html.entities import html5
from urllib.parse import quote

from w3lib.encoding import html_body_declared_encoding

from spider_base.markup import places as markup
from spider_base.markup.formats import Format, decode, encoding_of
from spider_base.urls import resolve, resolve_all
from spider_base.values import Kind

Local = Callable[[str], str | None]  # A URL -> the relative path of its file, if it is saved.

_SPACE = r"[ \t\n\f\r"
_ATTRIBUTE = re.compile(
    rf"""{_SPACE}/]*+([^ \t\n\f\r/>][^ \t\n\f\r/>=]*+)"""
    rf"""(?:{_SPACE}]*+={_SPACE}]*+(?:"([^"]*+)"|'([^']*+)'|([^ \t\n\f\r>]*+)))?+"""
)
_INSIDE_TAG = rf"""(?:[^>=]++|={_SPACE}]*+(?:"[^"]*+"|'[^']*+'|[^ \t\n\f\r>]*+))*+"""
_RAW_TEXT = "script|style|textarea|title|xmp|iframe|noembed|noframes"
_COMMENT = r"<!--(?:-?>|.*?(?:--!?>|\Z))"
_RAW_ELEMENT = rf"<(?P<raw>{_RAW_TEXT})(?P<its>(?={_SPACE}/>]){_INSIDE_TAG})(?<!/)>"
_RAW_ELEMENT += rf"(?P<content>.*?)(?=</(?P=raw){_SPACE}/>]|\Z)"
_TAG_NAMES = "|".join([*markup.ELEMENTS, "base", "form"])
# All that cannot hold a link is passed over inside the regular expression, in one step.
_PLAIN_TAG = (
    rf"<(?!(?:{_TAG_NAMES}|{_RAW_TEXT}){_SPACE}/>])[a-z]"
    rf"""(?:(?!{"|".join(markup.ANY_ELEMENT)})[^>=]|=(?:"[^"]*+"|'[^']*+'))*+>"""
)
_TOKEN = re.compile(
    rf"(?is)(?P<before>(?:[^<]++|<(?![a-z!])|{_PLAIN_TAG}|{_COMMENT}|<!)*+)"
    rf"(?:{_RAW_ELEMENT}|<(?P<tag>[a-z][^ \t\n\f\r/>]*+)(?P<inside>{_INSIDE_TAG})|\Z)"
)
_HARMLESS = r"""(?: (?:class|id|title|rel|target|accesskey)="[^"]*+")*+"""
_USUAL_ANCHOR = re.compile(
    rf"""({_HARMLESS} href=")([\w./%-]*+)((?:#[!$-~]*+)?"{_HARMLESS})""", re.ASCII
)
_REFERENCE = re.compile(r"&(?:#[xX]?[0-9a-fA-F]{1,9};?|(\w+)([;=]?))")
_PROLOGUE = re.compile(
    rf"(?is)(?:\s++|{_COMMENT}|<[?!][^>]*+>|<(?:html|head)(?={_SPACE}>]){_INSIDE_TAG}>)*+"
)
_NO_ADDRESS = re.compile(r"^data:|\{\{|\$\{")  # The last two are a template's.
_BOM = "\xef\xbb\xbf"


def rewrite(body: bytes, content_type: str | None, form: Format, url: str, local: Local) -> bytes:
    encoding = encoding_of(body, content_type)
    text = decode(body, encoding)
    query_encoding = "utf-8" if form is Format.CSS else encoding
    if encoding.startswith(("utf-16", "iso2022", "iso-2022")) or (
        form is Format.CSS and encoding != "utf-8" and not body.isascii()
    ):  # Their bytes can look like markup, or there is no other way to declare them.
        encoding, body = "utf-8", text.encode("utf-8-sig")
    editor = _Editor(url, encoding, query_encoding, local)
    source = body.decode("latin-1")
    if form is Format.CSS:
        return editor.css(source).encode("latin-1")
    source = editor.html(source)
    declared = html_body_declared_encoding(body + b"\n")  # The newline: see `decode`.
    undeclared = not source.startswith(_BOM) and declared != encoding
    if form is Format.HTML and undeclared and not body.isascii():  # The header said it.
        end = prologue.end() if (prologue := _PROLOGUE.match(source)) else 0
        source = f'{source[:end]}<meta charset="{_label(encoding)}"/>{source[end:]}'
    return source.encode("latin-1")


def _label(codec: str) -> str:
    """The name by which browsers know one of Python's codecs."""
    special = {"cp932": "shift_jis", "cp949": "euc-kr", "cp874": "windows-874", "big5hkscs": "big5"}
    special |= {"mac-roman": "macintosh", "mac-cyrillic": "x-mac-cyrillic"}
    return special.get(codec) or codec.replace("_", "-").replace("iso8859", "iso-8859")


def _unescape(value: str) -> str:
    """In an attribute, unlike in text, `&copy=2` is no character reference."""

    def character(match: re.Match[str]) -> str:
        name, after = match.groups()
        whole = name is None or (
            name + ";" in html5 if after == ";" else not after and name in html5
        )
        return html.unescape(match[0]) if whole else match[0]

    return _REFERENCE.sub(character, value) if "&" in value else value


class _Editor:
    def __init__(self, url: str, encoding: str, query_encoding: str, local: Local) -> None:
        self._url, self._encoding, self._query_encoding = url, encoding, query_encoding
        self._local = local
        self._base = url
        self._addresses: dict[str, str] = {}

    def html(self, source: str) -> str:
        if re.search("(?i)<base[ \t\n\f\r]", source):
            self._find_base(source)
        return _TOKEN.sub(self._token, source)

    def css(self, source: str) -> str:
        return self._splice(source, markup.ANY_ELEMENT["style"], decoded=False)

    def _resolve(self, href: str) -> str:
        return resolve_all([href], self._base, self._query_encoding)[0]

    def _find_base(self, source: str) -> None:
        for token in _TOKEN.finditer(source):
            if (token["tag"] or "").lower() == "base":
                attributes = self._attributes(token["inside"])
                if "href" in attributes:
                    self._base = resolve(self._text(attributes["href"]), self._url) or self._url
                    return

    def _token(self, token: re.Match[str]) -> str:
        before, raw, its, content, tag, inside = token.groups()
        if raw:
            content = self.css(content) if raw.lower() == "style" else content
            return f"{before}<{raw}{self._tag(raw.lower(), its)}>{content}"
        if not tag:
            return before
        # Nearly all tags are of this one digest, and differ only in their fragment.
        if tag == "a" and self._base == self._url and (usual := _USUAL_ANCHOR.fullmatch(inside)):
            start, address, end = usual.groups()
            if address not in self._addresses:
                self._addresses[address] = (self._target(address) or address).replace("&", "&amp;")
            return f"{before}<a{start}{self._addresses[address]}{end}"
        return f"{before}<{tag}{self._tag(tag.lower(), inside)}"

    def _attributes(self, inside: str) -> dict[str, str]:
        found = reversed(_ATTRIBUTE.findall(inside))  # The first of a name counts.
        return {name.lower(): double or single or bare for name, double, single, bare in found}

    def _decoded(self, raw: str) -> str:
        return raw if raw.isascii() else raw.encode("latin-1").decode(self._encoding, "replace")

    def _text(self, raw: str) -> str:
        return _unescape(self._decoded(raw))

    def _tag(self, tag: str, inside: str) -> str:
        attributes = self._attributes(inside)
        places = markup.places(tag, attributes)
        edits: dict[str, str | None] = {}
        for name, raw in attributes.items():
            if place := places.get(name) or markup.ANY_ELEMENT.get(name):
                text = self._text(raw)
                if (edited := self._splice(text, place)) != text:
                    edits[name] = edited
        if tag == "form" and (action := self._text(attributes.get("action", ""))):
            edits["action"] = action if action[0] == "#" else self._resolve(action) or action
        if tag == "iframe" and "srcdoc" in attributes:
            inner = _Editor(self._base, "utf-8", self._query_encoding, self._local)
            page = self._text(attributes["srcdoc"]).encode().decode("latin-1")
            edits["srcdoc"] = inner.html(page).encode("latin-1").decode()
        # From disk, these would send the browser back to the server, or make it refuse the file.
        if tag == "base":
            edits["href"] = None
        elif tag == "meta" and "security-policy" in attributes.get("http-equiv", "").lower():
            edits["http-equiv"] = None
        elif "integrity" in attributes or "crossorigin" in attributes:
            link = self._resolve(self._text(attributes.get("src") or attributes.get("href", "")))
            if link and self._local(link):
                edits |= {"integrity": None, "crossorigin": None}
        return (
            _ATTRIBUTE.sub(lambda match: self._attribute(match, edits), inside) if edits else inside
        )

    def _attribute(self, match: re.Match[str], edits: dict[str, str | None]) -> str:
        name = match[1].lower()
        if name not in edits:
            return match[0]
        if (value := edits[name]) is None:
            return ""
        group = match.lastindex or 1
        mark = "'" if group == 3 else '"'
        value = value.replace("&", "&amp;").replace(mark, f"&#{ord(mark)};")
        value = value.encode(self._encoding, "xmlcharrefreplace").decode("latin-1")
        if group == 1:
            return f'{match[0]}="{value}"'
        return (
            f"{match.string[match.start() : match.start(group) - (group < 4)]}{mark}{value}{mark}"
        )

    def _splice(self, value: str, place: markup.Place, *, decoded: bool = True) -> str:
        parts: list[str] = []
        position = 0
        for start, end, href, _ in place.syntax(value):
            if href[:1] == "#" and place.kind is not Kind.PAGE:  # A shape in the page's own SVG.
                continue
            target = self._target(href if decoded else self._decoded_href(href))
            if target is not None:
                if end - start < len(value):  # It stands among quotes, brackets or spaces.
                    target = re.sub(r"""['"()\\ <]""", lambda c: f"%{ord(c[0]):02X}", target)
                parts += value[position:start], target
                position = end
        return "".join(parts) + value[position:]

    def _decoded_href(self, href: str) -> str:
        """CSS escapes may have put real characters among the bytes."""
        return href if max(href, default="") > "\xff" else self._decoded(href)

    def _target(self, href: str) -> str | None:
        address, mark, fragment = href.strip().partition("#")
        if (not address and self._base == self._url) or _NO_ADDRESS.search(address):
            return None
        url = self._resolve(address) if address else self._base
        if not url:
            return None
        if not fragment.isascii():
            fragment = quote(fragment, safe=string.punctuation)
        return (self._local(url) or url) + mark + fragment
