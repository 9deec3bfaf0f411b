"""What a page says of itself: its title, description, language, JSON-LD and Open Graph."""

import json
from contextlib import suppress
from typing import Any

from spider_base.markup.scan import Scan


def metadata_of(scan: Scan) -> dict[str, Any]:
    languages, codes = scan.values("html::attr(lang)", 'script[type="application/ld+json" i]::text')
    json_ld: list[Any] = []
    for code in codes:
        with suppress(ValueError, RecursionError):
            value = json.loads(code, strict=False, parse_constant=str)
            json_ld += value if isinstance(value, list) else [value]
    tags = scan.meta_tags
    named = dict(reversed(tags))  # Of two, the first counts.
    return {
        "title": scan.title or None,
        "description": named.get("description"),
        "language": next(iter(languages), None),
        "json_ld": json_ld,
        "open_graph": {name[3:]: named[name] for name, _ in tags if name[:3] == "og:"},
    }
