"""Takes tracking parameters, session ids and those of drop_params out of links."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote

from spider_base.plugin import Config, Crawl, Kind, Link, Options, Page

_TRACKING = """utm_* mtm_* pk_campaign pk_kwd pk_source pk_medium fbclid gclid gclsrc gad_source
    gbraid wbraid dclid srsltid msclkid yclid ttclid twclid igshid mc_cid mc_eid _ga _gl _hsenc
    _hsmi __hs* hsctatracking mkt_tok vero_id oly_enc_id oly_anon_id"""
_SESSIONS = "phpsessid jsessionid aspsessionid* cfid cftoken oscsid zenid"
# Under these names, only a long random value is a session id.
_MAYBE_SESSION = re.compile(
    r"(?i)(?<![^?&;])((?:s|sid|sess|sessid|session|session_?id)=(?=[a-z_-]*\d)[\w-]{20,})(?![^&;])"
)
_UUID = re.compile(r"\w{8}(-\w{4}){3}-\w{12}")  # More often a talk's or a lesson's.
_IN_PATH = re.compile(r"(?i);(jsessionid|phpsessid)=[^/;]*")


def setup(spider: Crawl, options: Options) -> None:
    cleaner = Cleaner(spider.config)

    def clean(link: Link, page: Page) -> str:
        is_session = partial(_is_session, link, page)
        return cleaner.clean(link.url, is_own=spider.in_scope(link.url), is_session=is_session)

    @spider.on_response
    def clean_redirect(page: Page) -> None:
        """In the header too, so that no store or note gets the session id."""
        if not (page.location and spider.in_scope(page.location)):
            return
        url = clean(Link(page.location, "", Kind.REDIRECT), page)
        if url != page.location and not _insists(page, url):
            page.location = url
            if header := page.headers.get("location"):
                page.headers["Location"] = url + "".join(header.partition("#")[1:])

    def clean_link(link: Link, page: Page) -> Link:
        if link.kind is Kind.REDIRECT:
            clean_redirect(page)  # A script may have made it since.
            url = page.location or link.url
        elif "#" in link.url or (link.is_asset and not spider.in_scope(link.url)):
            return link  # A script reads a route's query, and a CDN may have signed an asset's.
        else:
            url = clean(link, page)
        return link if url == link.url else link.replace(url=url)

    spider.on_link(clean_link, marks="?;")


class Cleaner:
    def __init__(self, config: Config) -> None:
        self._has_built_in = "none" not in config.drop_params
        tracking, sessions = (each.split() * self._has_built_in for each in (_TRACKING, _SESSIONS))
        given = [name for name in config.drop_params if name != "none"]
        self._anywhere, self._on_own_site = _any_of(tracking), _any_of(tracking + sessions + given)

    def clean(
        self, url: str, *, is_own: bool = True, is_session: Callable[[str], bool] = bool
    ) -> str:
        path, mark, query = url.partition("?")
        dropped = self._on_own_site if is_own else self._anywhere
        parts = query.split("&")
        kept = [part for part in parts if not dropped.match(unquote(part.partition("=")[0]))]
        if is_own and self._has_built_in:
            path = _IN_PATH.sub("", path)
            kept = [p for p in kept if not (_MAYBE_SESSION.fullmatch(p) and is_session(p))]
        if kept == parts:
            return path + mark + query
        return f"{path}?{'&'.join(kept)}" if any(kept) else path


def _any_of(wildcards: list[str]) -> re.Pattern[str]:
    """Brackets stand for themselves, as in filter[color]."""
    patterns = (fnmatch.translate(each.replace("[", "[[]")) for each in wildcards)
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _insists(redirect: Page, url: str) -> bool:
    """Whether the server has turned the clean URL down. With a new cookie, it gets one more try."""
    tries = [*redirect.task.trail.split(), redirect.url].count(url)
    return tries > (1 if "set-cookie" in redirect.headers else 0)


def _is_session(link: Link, page: Page, pair: str) -> bool:
    """A page has one session id, on all its links. If it may tell which page is meant, it stays."""
    name, _, value = pair.partition("=")
    if value in page.headers.get("set-cookie", "") + page.request.headers.get("cookie", ""):
        return True
    links = page.memo(_session_pairs).get(name, Counter())
    if links.keys() - {pair} or _UUID.fullmatch(value):
        return False
    may_sign = name == "s" or link.is_asset or page.is_asset
    return links[pair] > 1 or (not may_sign and ("&" in link.url or not links))


def _session_pairs(page: Page) -> dict[str, Counter[str]]:
    found: dict[str, Counter[str]] = {}
    for pair in _MAYBE_SESSION.findall("&".join(page.scan().hrefs.get(Kind.PAGE, ()))):
        found.setdefault(pair.partition("=")[0], Counter())[pair] += 1
    return found
