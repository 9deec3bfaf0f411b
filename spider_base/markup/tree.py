"""HTML or XML text -> an lxml tree that holds the whole page, and the text of its elements."""

import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lxml import etree

from spider_base.markup import nesting

Element = etree._Element  # noqa: SLF001
_MAX_DEPTH = 1000
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_BARE_AMPERSAND = re.compile(r"(?s)(<!\[CDATA\[.*?(?:]]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\w+);)")
_INLINE = {"a", "abbr", "b", "bdi", "big", "cite", "code", "del", "dfn", "em", "font", "i", "ins"}
_INLINE |= {"kbd", "mark", "q", "ruby", "s", "samp", "small", "span", "strong", "sub", "sup"}
_INLINE |= {"time", "tt", "u", "var", "wbr"}
_NEVER_SHOWN = {"script", "style", "template", "iframe"}
_HIDING = re.compile(r"(?i)display\s*:\s*none")
_ON_A_CLICK = re.compile(
    r"(?i)until-found|tab(?!le)|panel|accordion|collaps|faq|answer|more|expand|spoiler"
)
_STREAMED = re.compile(r"\w*S:[\da-f]+")  # The id of content that React's script moves into place.
_parsers = threading.local()  # A parser has a lock, so sharing one would run them in turn.


def _parser(**options: Any) -> Any:
    return etree.HTMLParser(
        encoding="utf-8", huge_tree=True, collect_ids=False, remove_comments=True, **options
    )


def parse_html(text: str) -> Element:
    if not hasattr(_parsers, "html"):
        _parsers.html = _parser()
    # Older builds of libxml2 stop at a NUL.
    data = text.replace("\0", "\ufffd").encode(errors="replace")
    root: Element | None = etree.fromstring(data, _parsers.html)
    if _parsers.html.error_log.filter_from_fatals():  # The tree stops at a depth of 2,048.
        root = etree.fromstring(data, _parser(target=_ShallowTree()))
    elif spaced := nesting.spaced(data, _parsers.html.error_log):
        better = etree.fromstring(spaced, _parsers.html)
        if not _parsers.html.error_log.filter_from_fatals():
            etree.strip_tags(better.getroottree(), nesting.SPACER)
            root = better
    if root is None:
        return etree.Element("html")
    root.extend(list(root.itersiblings("*")))  # What follows </html>.
    return root


def parse_xml(text: str) -> Element:
    """Names in a default namespace lose it, so that //entry finds Atom's."""
    options: Any = {"remove_comments": True, "remove_pis": True, "resolve_entities": False}
    parser = etree.XMLParser(encoding="utf-8", recover=True, huge_tree=True, **options)
    # lxml's recovery would eat a bare ampersand and the name after it.
    text = _BARE_AMPERSAND.sub(lambda match: match[1] or "&amp;", text[max(text.find("<"), 0) :])
    root = None
    with suppress(etree.XMLSyntaxError):
        root = etree.fromstring(text.encode(errors="replace"), parser)
    for element in () if root is None else root.iter("{*}*"):
        if element.prefix is None and (tag := str(element.tag))[0] == "{":
            element.tag = tag.partition("}")[2]
    return etree.Element("xml") if root is None else root


class _ShallowTree:
    """A parser target that lays elements side by side once they nest too deeply."""

    def __init__(self) -> None:
        self._open = [etree.HTMLParser().makeelement("html")]
        self._last, self._closed = self._open[0], False
        self._text: list[str] = []

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._place_text()
        parent = self._open[min(len(self._open) - 1, _MAX_DEPTH)]
        self._last, self._closed = etree.SubElement(parent, re.sub(r"[^\w:-]", "_", tag)), False
        for name, value in attributes.items():
            with suppress(ValueError):
                self._last.set(name, _NOT_XML.sub(" ", value))
        self._open.append(self._last)

    def end(self, tag: str) -> None:
        self._place_text()
        self._last, self._closed = self._open.pop(), True

    def data(self, text: str) -> None:
        self._text.append(text)

    def close(self) -> Element:
        self._place_text()
        return self._open[0]

    def _place_text(self) -> None:
        if self._text:
            text = _NOT_XML.sub(" ", "".join(self._text))
            setattr(self._last, "tail" if self._closed else "text", text)
            self._text.clear()


def text_of(element: Element) -> str:
    """An element's text, with white space folded."""
    if len(element):
        return " ".join(
            etree.tostring(element, method="text", encoding=str, with_tail=False).split()
        )
    return " ".join((element.text or "").split())


def shown_text(element: Element) -> str:
    """Like `text_of` but slower, as a reader sees it: no scripts, and a space between blocks."""
    parts, walk = [], etree.iterwalk(element, ("start", "end"))
    for event, each in walk:
        parts.append("" if each.tag in _INLINE else " ")
        if event == "end":
            parts.append("" if each is element else each.tail or "")
        elif each is not element and each.tag in _INLINE and _is_hidden(each):
            walk.skip_subtree()
        elif each is element or each.tag not in ("script", "style"):
            parts.append(each.text or "")
    return " ".join("".join(parts).split())


def shown_lines(root: Element) -> list[str]:
    """The title and the text of a page, with a line for each block, and nothing that is hidden."""
    parts, walk = [], etree.iterwalk(root, ("start", "end"))
    for event, each in walk:
        parts.append(" " * (each.tag == "a") if each.tag in _INLINE else "\0")
        if event == "end":
            parts.append(each.tail or "")
        elif _is_hidden(each):
            walk.skip_subtree()
        elif each.tag == "input":
            parts.append(each.get("value", "") * (each.get("type") in ("submit", "button")))
        else:
            parts.append(each.text or "")
    return [line for block in "".join(parts).split("\0") if (line := " ".join(block.split()))]


def _is_hidden(element: Element) -> bool:
    if element.tag in _NEVER_SHOWN:
        return element.get("shadowrootmode") is None
    if element.get("hidden") is None and not _HIDING.search(element.get("style", "")):
        return False
    if element.tag in ("html", "body") or next(element.iter("main"), None) is not None:
        return False  # A script shows it once the page has loaded.
    if element.get("x-show") or _STREAMED.fullmatch(element.get("id", "")):
        return False
    return not _ON_A_CLICK.search(" ".join(element.values()))
