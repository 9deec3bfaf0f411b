"""What the names in a query usually mean."""

import re

Pairs = frozenset[tuple[str, str]]

PAGE_SIZE = re.compile(r"(?i).*(per.?page|page.?size|limit|count)|size|num|n")
PAGING = re.compile(
    r"(?i)(?!.*(per.?page|size|count|limit$))(.*(pag(e|ina)|seite).*|pg|pn|p|limitstart|skip|after"
    r"|before|from|until|continu.*|updated-max|max_id|(.*[\W_])?(start|offset|cursor))"
)
# These tell which page it is, and not how it is shown. The first do so beyond doubt.
_THINGS = "article|art|post|topic|thread|item|product|news|story|doc|file|attachment|download"
CONTENT = re.compile(rf"(?i)id|({_THINGS})[-_]?(id)?|.*dl")
IDENTITY = re.compile(
    rf"(?i){CONTENT.pattern[4:]}|.*id|[pqt]|title|name|slug|path|route|cat|option"
)


def split(url: str) -> tuple[str, Pairs]:
    """The URL up to its query, and the query's names and values as they are written."""
    path, _, query = url.partition("?")
    parts = (part.partition("=") for part in query.split("&") if part)
    return path, frozenset((name, value) for name, _, value in parts)


def names(pairs: Pairs) -> set[str]:
    return {name for name, _ in pairs}
