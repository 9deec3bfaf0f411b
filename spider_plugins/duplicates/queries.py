"""What the names in a query usually mean."""

import re

Pairs = frozenset[tuple[str, str]]

PAGING = re.compile(
    r"(?i)(?!.*(per|size|count|limit$))(.*pag(e|ed|ina|ination|en)(\W|_)?(no|nr|num|number|\d+)?"
    r"|page(from|until)|pg|pn|p|(.*[\W_])?(start|offset|cursor)|limitstart|skip|after|before|from)"
)
# These tell which page it is, and not how it is shown.
IDENTITY = re.compile(
    r"(?i).*id|[pqt]|title|name|slug|path|route|article|post|topic|thread|item|product|doc|file"
)


def split(url: str) -> tuple[str, Pairs]:
    """The URL up to its query, and the query's names and values as they are written."""
    path, _, query = url.partition("?")
    parts = (part.partition("=") for part in query.split("&") if part)
    return path, frozenset((name, value) for name, _, value in parts)


def names(pairs: Pairs) -> set[str]:
    return {name for name, _ in pairs}
