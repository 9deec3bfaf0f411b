"""[extract:NAME]: a record for each match of `each`, or else for each page that a field matches.

A whole page's tree takes longer than all the rest of its crawl. So where the selectors are plain
CSS, a scan cuts the matches out, and only those are parsed.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from spider_base.markup.select import Part, split_css
from spider_base.markup.tree import parse_html
from spider_base.plugin import RECORDS, RECORDS_NAME, Crawl, Options, Page, Summary
from spider_plugins.records.kept import check_field, noted, tell_of_misses

# Names, classes, ids and attributes, with descendants and children.
_PLAIN = re.compile(r"""(?:[\w\s.#>,-]|\[[\w-]+(?:[~^$*]?=(?:[\w-]+|"[^"\\]*"|'[^'\\]*'))?\])+""")
_WHOLE = re.compile(r"(?i)(^|[\s,>])(html|head|body)\b\S*\s*(,|$)")  # Their tags may be implied.
_TAG = re.compile(r"(?i)<(?!(?:html|head|body)\b)([^\s/>]+)")


def setup(spider: Crawl, options: Options) -> None:
    config = spider.config
    rules = [_Rule(spider, name, keys) for name, keys in config.named("extract").items()]

    @spider.on_page
    def extract(page: Page) -> None:
        is_feed = page.is_xml and not page.media_type.startswith("image/")
        if (page.is_html or is_feed) and page.in_scope and config.saves(page.url):
            for rule in rules:
                for record in rule.records(page):
                    page.emit({"url": page.url} | record, rule.name)

    @spider.on_finish
    def tell(summary: Summary) -> None:
        for rule in rules:
            misses = rule.fields | ({"each": rule.each} if rule.each else {})
            for _, records in noted(spider, summary, RECORDS):
                for record in map(json.loads, records.get(rule.name, ())):
                    misses = {
                        key: text
                        for key, text in misses.items()
                        if key != "each" and record.get(key.removesuffix("[]")) in (None, [])
                    }
                if not misses:
                    break
            misses = {"each": misses["each"]} if "each" in misses else misses
            tell_of_misses(summary, f"extract:{rule.name}", misses)


class _Rule:
    def __init__(self, spider: Crawl, name: str, keys: Options) -> None:
        self.name = name
        self.each = next((text for key, text in keys.items() if key.lower() == "each"), None)
        self.fields = {
            re.sub(r"\s*\[\s*\]$", "[]", k): keys[k] for k in keys if k.lower() != "each"
        }
        key = ""
        try:
            if not RECORDS_NAME.fullmatch(name) or not self.fields:
                raise ValueError("needs a name of letters, digits, _ and -, and at least one field")
            if self.each and re.search(r"::(text|attr\(.*\))\s*$|/(@[\w-]+|text\(\))$", self.each):
                raise ValueError("each picks elements, not their text or attributes")
            for key, text in keys.items():
                check_field(key.removesuffix("[]"), text)
        except ValueError as error:
            raise spider.config.error(f"[extract:{name}] {key}".strip(), error) from None
        css = map(split_css, keys.values())
        self._is_plain = all(
            each and _PLAIN.fullmatch(each[0] or "a") and not _WHOLE.search(each[0]) for each in css
        )

    def records(self, page: Page) -> Iterator[dict[str, Any]]:
        is_quick = self._is_plain and page.is_html and "<template" not in page.text
        fields = self.fields.items()
        if self.each:
            parts = _cut_out(page, self.each, None) if is_quick else None
            for part in page.each(self.each) if parts is None else parts:
                yield dict(_field(key, part.values(text, _most(key))) for key, text in fields)
            return
        found = {key: _values(page, text, _most(key), is_quick) for key, text in fields}
        if any(found.values()):
            yield dict(map(_field, found, found.values()))


def _most(key: str) -> int | None:
    return None if key.endswith("[]") else 1


def _field(key: str, values: list[str]) -> tuple[str, Any]:
    return key.removesuffix("[]"), values if key.endswith("[]") else next(iter(values), None)


def _values(page: Page, text: str, most: int | None, is_quick: bool) -> list[str]:
    rule, ending = split_css(text) or ("", "")
    parts = _cut_out(page, rule, None if ending else most) if is_quick and rule.strip() else None
    if parts is None:
        return page.whole().values(text, most)
    return [value for part in parts for value in part.values(ending or ".")][:most]


def _cut_out(page: Page, rule: str, most: int | None) -> list[Part] | None:
    """None where only the whole tree will do."""
    parts, scan = [], page.scan()
    try:
        pieces = scan.first_values(rule) if most == 1 else scan.values(rule)[0]
    except ValueError:  # The scan cannot read this selector.
        return None
    for piece in filter(None, pieces):
        tag = _TAG.match(piece)
        element = next(parse_html(piece).iter(tag[1].lower()), None) if tag else None
        if element is None:
            return None
        parts.append(Part(element, page.absolute))
    return parts
