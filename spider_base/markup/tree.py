"""HTML text -> an lxml tree that holds the whole page, and selectors on that tree."""

import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from lxml import etree

Element = etree._Element  # noqa: SLF001
_MAX_DEPTH = 1000
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_XPATH = re.compile(r"\s*(\(*\.{0,2}/|\(*@|[a-z-]+\(|(?:[a-z-]+-self|descendant|child)::)")
_XPATH_WORDS = """and or div mod node text comment processing-instruction last position count id
    local-name namespace-uri name string concat starts-with contains substring-before
    substring-after substring string-length normalize-space translate boolean not true false lang
    number sum floor ceiling round"""
_INLINE = {"a", "abbr", "b", "bdi", "big", "cite", "code", "del", "dfn", "em", "font", "i", "ins"}
_INLINE |= {"kbd", "mark", "q", "ruby", "s", "samp", "small", "span", "strong", "sub", "sup"}
_INLINE |= {"time", "tt", "u", "var", "wbr"}
_NEVER_SHOWN = {"script", "style", "template", "iframe"}
_HIDING = re.compile(r"(?i)display\s*:\s*none")
_ON_A_CLICK = re.compile(r"(?i)until-found|tab(?!le)|panel|accordion|collaps|faq|answer")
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
    if root is None:
        return etree.Element("html")
    root.extend(list(root.itersiblings("*")))  # What follows </html>.
    return root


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
    parts = []
    for event, each in etree.iterwalk(element, ("start", "end")):
        parts.append("" if each.tag in _INLINE else " ")
        if event == "end":
            parts.append("" if each is element else each.tail or "")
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
        else:
            parts.append(each.text or "")
    return [line for block in "".join(parts).split("\0") if (line := " ".join(block.split()))]


def _is_hidden(element: Element) -> bool:
    if element.tag in _NEVER_SHOWN:
        return element.get("shadowrootmode") is None
    if element.get("hidden") is None and not _HIDING.search(element.get("style", "")):
        return False
    return not _ON_A_CLICK.search(" ".join(element.values()))


@lru_cache(maxsize=256)
def selector(text: str) -> Callable[[Element], list[str]]:
    """Compile CSS, which may end in ::text or ::attr(name), or XPath. Raises ValueError."""
    from cssselect import HTMLTranslator, SelectorError

    try:
        path = text
        if not _XPATH.match(text):
            rule, *part = re.split(r"::(?:(text)|attr\(([\w-]+)\))\s*$", text)
            path = f"({HTMLTranslator().css_to_xpath(rule)})"
            path += "" if not part else "/text()" if part[0] else f"/@{part[1]}"
        find = etree.XPath(path, smart_strings=False)
        find(etree.Element("html"))
        # A function inside a predicate would not be looked up until some page matches.
        called = set(re.findall(r"([a-z][\w-]*)\s*\(", re.sub("'[^']*'|\"[^\"]*\"", "", path)))
        if unknown := called - set(_XPATH_WORDS.split()):
            raise ValueError(f"XPath 1.0 has no function {min(unknown)}()")
    except (SelectorError, etree.XPathError) as error:
        raise ValueError(f"not a CSS selector or XPath ({error})") from None

    def select(root: Element) -> list[str]:
        found = find(root)
        return [_as_text(each) for each in (found if isinstance(found, list) else [found])]

    return select


def _as_text(value: object) -> str:
    if isinstance(value, Element):
        return shown_text(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()
