"""URLs as browsers read them. A URL's identity is its WHATWG form less fragment and user name."""

import re
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import quote, unquote

from upa_url import URL

MAX_URL_LENGTH = 8000
_OWN_NAME = "~own-name~"
_MOST_CACHED = 1000
_ROOTED = re.compile(r"(?i)\s*(/|[a-z][a-z\d+.-]*:)")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_cached = lru_cache(maxsize=256)  # A URL in flight is asked about a dozen times.


def resolve(href: str, base: str | None = None) -> str | None:
    """The http(s) URL that `href` stands for, if any."""
    url = URL.parse(href, base) if base else URL.parse(href)
    if url is None:
        return None
    whole: str = url.href
    if not whole.startswith(("http:", "https:")):
        return None
    if "@" in whole:
        url.username = url.password = ""
        whole = url.href
    return whole.partition("#")[0]


def route_of(href: str) -> str:
    """The fragment, as a browser writes it, if it is a route such as #/about or #!about."""
    fragment = href.strip().partition("#")[2]
    is_route = fragment.startswith(("/", "!")) and fragment.strip("/!")
    return str(URL("http://a/#" + fragment).hash) if is_route else ""


def is_malformed(href: str, base: str) -> bool:
    """Whether it is meant for the web, but no browser can read it."""
    return not URL.canParse(href, base) and href.lstrip().lower().startswith(("http", "//"))


class _Folder(dict[str, str | None]):
    """href -> URL, for all pages of one folder. None for one that depends on the page's name."""

    def __init__(self, folder: str) -> None:
        self._stand_in = folder + _OWN_NAME

    def __missing__(self, href: str) -> str | None:
        url = resolve(href, self._stand_in) or ""
        if _OWN_NAME in url:
            return None
        if len(self) < _MOST_CACHED and len(href) + len(url) < 1000:
            self[href] = url
        return url


_folder = lru_cache(maxsize=128)(_Folder)


def resolve_all(hrefs: Collection[str], base: str, encoding: str = "utf-8") -> list[str]:
    """`resolve` for the links of one page, with "" for None."""
    if not encoding.startswith("utf"):
        hrefs = [_encode_query(href, encoding) if "?" in href else href for href in hrefs]
    if len(base) > MAX_URL_LENGTH:  # Whatever inherits it is refused, so spare the copies.
        root, refused = origin_of(base) + "/", base[: MAX_URL_LENGTH + 1]
        return [resolve(href, root) or "" if _ROOTED.match(href) else refused for href in hrefs]
    urls = list(map(_folder(folder_of(base)).__getitem__, hrefs))
    if None not in urls:
        return urls  # type: ignore[return-value]
    pairs = zip(hrefs, urls, strict=True)
    return [resolve(href, base) or "" if url is None else url for href, url in pairs]


def resolve_texts(texts: dict[str, str], base: str, encoding: str = "utf-8") -> dict[str, str]:
    """href -> link text, as URL -> link text."""
    if "" in texts:  # A link to the page itself.
        texts = texts.copy()
        del texts[""]
    urls = dict(zip(resolve_all(texts, base, encoding), texts.values(), strict=True))
    urls.pop("", None)
    return urls


def _encode_query(href: str, encoding: str) -> str:
    """Browsers send a query in the page's encoding, and a path in UTF-8."""
    path, _, query = href.partition("?")
    escaped = _NOT_ASCII.sub(lambda run: quote(run[0], "", encoding, "xmlcharrefreplace"), query)
    return f"{path}?{escaped}"


def resolve_header(value: str, base: str) -> str | None:
    """Resolve a URL from a header. Its bytes, which arrive as Latin-1, go out unchanged."""
    raw = value.encode("latin-1", "replace")
    if re.match(rb"(?i)(https?:)?//[^/?#]*[\x80-\xff]", raw):  # Only UTF-8 can name a host.
        return resolve(raw.decode(errors="replace"), base)
    return resolve(quote_header(value), base)


def quote_header(value: str) -> str:
    return _NOT_ASCII.sub(lambda run: quote(run[0], "", "latin-1", "replace"), value)


@_cached
def origin_of(url: str) -> str:
    return url[: url.index("/", 8)]


def target_of(url: str) -> str:
    """The path and query, as they go on the wire."""
    return url[url.index("/", 8) :].partition("#")[0]


def folder_of(url: str) -> str:
    path = url.partition("#")[0].partition("?")[0]
    return path[: path.rindex("/") + 1]


def netloc_of(url: str) -> str:
    """The host name, with the port unless it is the scheme's own."""
    return url.split("/", 3)[2]


@_cached
def host_of(url: str) -> str:
    netloc = url.split("/", 3)[2]
    return netloc if netloc[-1] == "]" else netloc.rsplit(":", 1)[0]


def site_of(url: str) -> str:
    """What a host has in common with its www. and https twins."""
    return url.split("/", 3)[2].removeprefix("www.")


def twins_of(url: str) -> set[str]:
    """The origins that may see secrets meant for this URL's: never http for https."""
    schemes = {"https", url.partition(":")[0]}
    return {f"{scheme}://{www}{site_of(url)}" for scheme in schemes for www in ("", "www.")}


def matches(pattern: re.Pattern[str], url: str) -> bool:
    """Whether it is found in the URL, as it is sent or as people read it."""
    return bool(pattern.search(url) or ("%" in url and pattern.search(unquote(url))))


def without_password(url: str) -> str:
    """A store's or a proxy's URL, fit to be shown: no user, password or options."""
    return re.sub(r"://.*@", "://", url).partition("?")[0]
