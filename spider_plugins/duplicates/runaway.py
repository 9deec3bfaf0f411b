"""Names the one path whose parameters make up most of a crawl, and the setting that stops it."""

import threading
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import unquote

from spider_base.plugin import Crawl, Options, Result, Summary
from spider_base.urls import target_of
from spider_plugins.duplicates.queries import IDENTITY, PAGING, Pairs, split

_LEAST = 200  # URLs on one path before it is worth a word.
_MOST_PATHS, _MOST_NAMES, _MOST_NAMED = 10_000, 100, 8


@dataclass
class _Path:
    urls: int = 0
    first: Pairs = frozenset()
    varying: Counter[str] = field(default_factory=Counter)

    def add(self, pairs: Pairs) -> None:
        self.urls += 1
        self.first = self.first or pairs
        if len(self.varying) < _MOST_NAMES:
            self.varying.update({unquote(name) for name, _ in pairs ^ self.first})

    def suspects(self) -> list[str]:
        """One id and paging are how ordinary sites tell their pages apart."""
        found = [name for name, _ in self.varying.most_common() if not PAGING.fullmatch(name)]
        return [name for name in found if not IDENTITY.fullmatch(name)][:_MOST_NAMED]


def setup(spider: Crawl, options: Options) -> None:
    paths: dict[str, _Path] = {}
    lock, total, largest = threading.Lock(), 0, ""

    @spider.on_result
    def count(result: Result) -> None:
        nonlocal total, largest
        if not (result.is_page and result.in_scope):
            return
        total += 1
        if "?" not in result.url or result.is_seed:
            return
        path, pairs = split(result.url)
        with lock:
            if len(paths) >= _MOST_PATHS:  # Those that matter are soon counted anew.
                for rare in [name for name, each in paths.items() if each.urls < _LEAST]:
                    del paths[rare]
            paths.setdefault(path, _Path()).add(pairs)
            if largest not in paths or paths[path].urls > paths[largest].urls:
                largest = path
            if paths[path].urls % 50 == 0:
                spider.show_in_progress(describe(is_unfinished=True))

    def describe(*, is_unfinished: bool) -> str:
        seen = paths.get(largest)
        if not seen or seen.urls < max(_LEAST, total / 2):
            return ""
        path, suspects = target_of(largest), seen.suspects()
        told = f"{seen.urls:,} of {total:,} pages are {path} with other parameters."
        if suspects:
            return f"{told} If they are duplicates, set drop_params = {', '.join(suspects)}"
        if is_unfinished:
            return f"{told} To leave them out, set ignore_urls = {path}?"
        return ""

    @spider.on_finish
    def tell(summary: Summary) -> None:
        if remark := describe(is_unfinished=bool(summary.ended_by)):
            summary.remarks.append(remark)
