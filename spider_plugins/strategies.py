"""strategy = dfs or focused. Both give links a score, and the table takes the highest first."""

import re
from urllib.parse import unquote

from spider_base.plugin import (
    Crawl,
    Link,
    Options,
    Page,
)
from spider_base.urls import target_of

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Chinese, Japanese and Korean


def setup(spider: Crawl, options: Options) -> None:
    if spider.config.strategy == "dfs":
        spider.on_link(lambda link, page: link.replace(score=page.depth + 1))
    else:
        spider.on_link(_Topic(spider.config.topic).rank)


def terms_of(topic: str) -> list[str]:
    """Word stems, and each pair of neighbouring characters in scripts without spaces."""
    terms = []
    for run, word in re.findall(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)", topic.casefold()):
        terms += [run[start : start + 2] for start in range(max(len(run) - 1, 1)) if run]
        terms += [re.sub(r"(?<=\w{4})(ing|ions?|es|ed|s|e|y)$", "", word)] if word else []
    return list(dict.fromkeys(terms))


class _Topic:
    def __init__(self, topic: str) -> None:
        # A short word must stand alone; a longer one may be part of another, as it is in URLs.
        self._terms = [
            re.compile(
                rf"(?<![a-z]){term}s?(?![a-z])" if len(term) < 4 and term.isascii() else term
            )
            for term in terms_of(topic)
        ]

    def _likeness(self, text: str) -> float:
        """From 0 to 1. The first term that is found counts most."""
        text = text.casefold()
        found = sum(bool(term.search(text)) for term in self._terms)
        return found and 0.5 + 0.5 * found / len(self._terms)

    def _page_likeness(self, page: Page) -> float:
        text = page.scan().text.casefold()
        mentions = sum(len(term.findall(text)) for term in self._terms)
        density = min(1, 1000 * mentions / (len(text) + 1000) / 5)
        return (density + self._likeness(page.scan().title)) / 2

    def rank(self, link: Link, page: Page) -> Link:
        own = 3 * self._likeness(link.text) + 2 * self._likeness(unquote(target_of(link.url)))
        return link.replace(score=link.score + round(own + 2 * page.memo(self._page_likeness), 2))
