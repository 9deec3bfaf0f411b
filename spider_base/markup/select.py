"""Selectors: CSS, which may end in ::text or ::attr(name), or XPath. They run on lxml's tree."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from lxml import etree

from spider_base.markup.tree import Element, shown_text

_XPATH = re.compile(r"\s*(\(*\.{0,2}/|\(*@|\.{1,2}\s*$|[a-z-]+\(|[a-z-]+::(?!text\s*$|attr\())")
_XPATH_WORDS = """and or div mod node text comment processing-instruction last position count id
    local-name namespace-uri name string concat starts-with contains substring-before
    substring-after substring string-length normalize-space translate boolean not true false lang
    number sum floor ceiling round"""
_QUOTED = r"""('[^']*'|"[^"]*")"""
_ENDING = re.compile(r"(?P<space>\s)?::(?:text|attr\((?P<name>[\w:-]+)\))\s*$")
_NOT_INERT = "[not(ancestor::template[not(@shadowrootmode)])]"
_IS_ADDRESS = re.compile(r"(::attr\((href|src)\)|@(href|src)(\)\[[^\]]*\])?)\s*$")


def split_css(text: str) -> tuple[str, str] | None:
    """The part that picks elements, and its ending. None for XPath."""
    rule = _ENDING.sub("", text)
    return None if _XPATH.match(text) else (rule, text[len(rule) :])


@lru_cache(maxsize=256)
def selector(text: str, *, is_xml: bool = False, is_whole: bool = True) -> etree.XPath:
    """Raises ValueError. In a part of a page, //a means the links in that part."""
    from cssselect import GenericTranslator, HTMLTranslator, SelectorError

    try:
        path = text
        if css := split_css(text):
            translate = (GenericTranslator if is_xml else HTMLTranslator)().css_to_xpath
            is_own_too = is_whole or "attr" in css[1]  # each = a, and link = a::attr(href)
            axis = "descendant-or-self::" if is_own_too else "descendant::"
            path = f"({translate(css[0], axis)})" if css[0].strip() or not css[1] else "."
            if path != "." and is_whole and not is_xml and "template" not in text:
                path += _NOT_INERT  # As in a browser, where it is a pattern for scripts to fill in.
            if ending := _ENDING.search(text):
                path += "//" if ending["space"] else "/"
                path += f"@{ending['name']}" if ending["name"] else "text()"
        elif not is_whole:
            path = _outside_quotes(r"(^|[(|,])\s*//", r"\1.//", path)
        # A prefix stands for itself, as in //dc:creator, whatever its namespace is.
        path = _outside_quotes(r"(?<![\w-])(\w[\w.-]*:\w[\w.-]*)", r"*[name()='\1']", path)
        find = etree.XPath(path, smart_strings=False)
        find(etree.Element("html"))
        # A function inside a predicate would not be looked up until some page matches.
        called = set(re.findall(r"([a-z][\w-]*)\s*\(", re.sub(_QUOTED, "", path)))
        if unknown := called - set(_XPATH_WORDS.split()):
            raise ValueError(f"XPath 1.0 has no function {min(unknown)}()")
    except (SelectorError, etree.XPathError) as error:
        is_dressed = re.search(r"^[\"'“]|\s[;#]\s", text)
        cause = "it takes no quotes and no comment" if is_dressed else error
        raise ValueError(f"not a CSS selector or XPath ({cause})") from None
    return find


def _outside_quotes(pattern: str, replacement: str, path: str) -> str:
    parts = re.split(_QUOTED, path)
    parts[::2] = (re.sub(pattern, replacement, part) for part in parts[::2])
    return "".join(parts)


@dataclass(frozen=True, slots=True)
class Part:
    """An element of a page."""

    element: Element
    absolute: Callable[[str], str]
    is_xml: bool = False
    is_whole: bool = False

    @property
    def text(self) -> str:
        return shown_text(self.element)

    def _matches(self, text: str) -> list[object]:
        found = selector(text, is_xml=self.is_xml, is_whole=self.is_whole)(self.element)
        return found if isinstance(found, list) else [found]

    def each(self, css_or_xpath: str) -> "list[Part]":
        found = self._matches(css_or_xpath)
        return [
            Part(each, self.absolute, self.is_xml) for each in found if isinstance(each, Element)
        ]

    def select(self, css_or_xpath: str) -> list[str]:
        return list(map(_as_text, self._matches(css_or_xpath)))

    def values(self, css_or_xpath: str, most: int | None = None) -> list[str]:
        """Like `select`, less the white space between tags, and with addresses made absolute."""
        found = self._matches(css_or_xpath)
        if css_or_xpath.rstrip().endswith(("::text", "text()")):
            found = [each for each in found if str(each).strip()]
        texts = list(map(_as_text, found[:most]))
        return list(map(self.absolute, texts)) if _IS_ADDRESS.search(css_or_xpath) else texts

    def first(self, css_or_xpath: str) -> str | None:
        return next(iter(self.values(css_or_xpath, 1)), None)


def _as_text(value: object) -> str:
    if isinstance(value, Element):
        return shown_text(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()
