"""A custom parser: follows the URLs in JSON answers, which the crawler does not read by itself.

[plugin:examples/json_api.py]
keys = next url
"""

import json
from collections.abc import Mapping

from mini_spider import Page, Spider


def setup(spider: Spider, options: Mapping[str, str]) -> None:
    keys = options.get("keys", "next url").split()

    @spider.on_page
    def follow_json(page: Page) -> None:
        def visit(item: dict[str, object]) -> None:
            for url in map(item.get, keys):
                if isinstance(url, str):
                    page.follow(url)

        if page.media_type.endswith("json"):
            json.loads(page.body, object_hook=visit)
