"""A custom store: one HBase row for each page, through HBase's REST gateway.

Make the table in the HBase shell with `create 'pages', 'page'`, then add to the conf:

    [plugin:examples/hbase_store.py]
    url = http://localhost:8080
    table = pages

It follows the REST chapter of the HBase Reference Guide, and has met only a test double.
"""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any

import requests

from mini_spider import Page, PageError, Spider

MAX_CELL = 10_000_000  # hbase.client.keyvalue.maxsize is 10 MB unless it is raised.


class HBaseStore:
    def __init__(self, url: str, table: str) -> None:
        # A put of several rows names a false row key, and each row's own key overrides it.
        self._endpoint = f"{url.rstrip('/')}/{table}/false-row-key"
        self._session = requests.Session()
        self._rows: list[Any] = []

    def save(self, page: Page) -> None:
        if (page.size or 0) > MAX_CELL:
            raise PageError("too large for an HBase cell")
        values = {b"page:body": page.body, b"page:type": page.content_type.encode()}
        cells = [{"column": _text(name), "$": _text(value)} for name, value in values.items()]
        self._rows.append({"key": _text(page.url.encode()), "Cell": cells})

    def flush(self) -> None:
        if self._rows:
            answer = self._session.put(self._endpoint, json={"Row": self._rows}, timeout=30)
            answer.raise_for_status()
            self._rows = []

    def close(self) -> None:
        self._session.close()


def _text(value: bytes) -> str:
    return b64encode(value).decode()


def setup(spider: Spider, options: Mapping[str, str]) -> None:
    spider.add_store(HBaseStore(options["url"], options.get("table", "pages")))
