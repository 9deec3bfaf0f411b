"""Whether a cache has served a response, by its headers. With layers, a hit in any is a hit."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class _Cache(NamedTuple):
    header: str  # All are patterns, in lower case.
    hit: str
    miss: str
    is_inner: bool = False  # It sets no Age, and a cache before it keeps and repeats its verdict.


_NEVER = "(?!)"
# The first row that fits a header's name reads it.
_CACHES = [
    # RFC 9211: Netlify, Caddy, Squid 6 and others.
    _Cache("cache-status", r";\s*hit(=\?1)?\s*([;,]|$)", r";\s*fwd="),
    # The id of the request that filled the cache follows this request's own.
    _Cache("x-varnish", r"\d\s+\d", r"\d"),
    # Here, REVALIDATED means that the origin has made the page anew.
    _Cache("x-vercel-cache|x-nextjs-cache", "hit|stale|prerender", "miss|bypass|revalidated"),
    # A trace such as "GET /a: stale, valid, store". Those after a semicolon are for ESI parts.
    _Cache(
        "x-symfony-cache",
        r"^(\S+ \S+: |(?!\S+ \S+: ))[a-z/, -]*?"
        r"\b(fresh|valid|stale-while-revalidate|stale-if-error)\b",
        r"miss|pass|invalid|reload",
    ),
    _Cache("x-magento-cache-debug", "hit", "miss|uncacheable"),
    _Cache("x-drupal-cache", "hit", "miss|uncacheable", is_inner=True),
    _Cache("x-drupal-dynamic-cache", _NEVER, _NEVER),  # It keeps parts of pages.
    # Akamai's "cdn-cache; desc=HIT", and CloudFront's "cdn-cache-hit".
    _Cache(
        "server-timing",
        r"cdn-cache(\s*;\s*desc=|-)(hit|revalidate|refresh)",
        r"cdn-cache(\s*;\s*desc=|-)miss",
    ),
    # X-Cache, CF-Cache-Status, Akamai-Cache-Status, X-LiteSpeed-Cache, nginx's status and the like.
    _Cache(
        "(.+-)?cache(-status|-lookup|-result|-state|-remote)?|cdn-status",
        r"(?<![a-z])(?<!not )(hit|refreshhit|hitstale|stale|updating|revalidated|cached)"
        r"(?![a-z]|-for|, inv)",
        r"miss|expired|pass|dynamic|(un|not)cacheable|no-?cache|not cached|invalid",
    ),
]
# Names and details, whose words tell nothing.
_ASIDES = re.compile(r'(?<!desc=)"[^"]*"(?=\s*([;,]|$))|"|\bfrom [^\s,;]+')


def cache_state(headers: Mapping[str, str]) -> str:
    """hit, miss or unknown."""
    misses = []
    for name, value in headers.items():
        if cache := next((c for c in _CACHES if re.fullmatch(c.header, name.lower())), None):
            told = _ASIDES.sub("", value[:1000].lower())
            if re.search(cache.hit, told):
                return "hit"
            misses += [cache] if re.search(cache.miss, told) else []
    age = headers.get("age", "")
    if age.isdecimal() and all(cache.is_inner for cache in misses):
        return "hit" if age.strip("0") else "miss"
    return "miss" if misses else "unknown"
