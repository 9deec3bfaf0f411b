"""A page -> the URLs that a browser would follow or load from it, by kind.

spider_base/markup finds the links as they are written. Here they are resolved, and the page's
robots rules are applied to them.
"""

from collections.abc import Iterator
from itertools import chain
from urllib.parse import unquote

from spider_base.markup import frameworks, scripts, syntaxes
from spider_base.markup.directives import says_nofollow
from spider_base.markup.formats import MARKUP, Format
from spider_base.markup.scan import Hrefs, add_found, add_spans
from spider_base.page import Page
from spider_base.urls import resolve, resolve_header, resolve_texts, route_of
from spider_base.values import Kind, Links


def parse_links(page: Page, user_agent: str = "") -> Links:
    if page.format in MARKUP:
        links = page.scan().links
    else:
        found = ((kind, resolve_texts(each, page.url)) for kind, each in _hrefs(page).items())
        links = Links({kind: urls for kind, urls in found if urls}, {}, edited=bool(page.doubt))
    if page.url.endswith(frameworks.NAMES) or (page.is_html and Kind.GUESS in links.found):
        guesses = (
            frameworks.beside_page(page.url, page.scan().hrefs.get(Kind.GUESS, {}))
            if page.is_html
            else frameworks.beside_file(page.url, page.body)
        )
        links = _with(links, Kind.GUESS, resolve_texts(dict.fromkeys(guesses, ""), page.url))
    if page.rendered:
        links = _with(links, Kind.PAGE, dict(_routes(page)))._replace(edited=True, packed=b"")
    for span in chain(*map(syntaxes.refresh, page.headers.getlist("refresh"))):
        if url := resolve_header(span.href, page.url):
            links = _with(links, Kind.PAGE, {url: ""})
    if says_nofollow(page.robots_directives, user_agent):
        for kind in (Kind.PAGE, Kind.FEED, Kind.MACHINE):
            rest = {other: urls for other, urls in links.found.items() if other != kind}
            unfollowed = links.found.get(kind, {})
            links = _with(Links(rest, {}, links.edited), Kind.NOFOLLOW, unfollowed)
    return links


def _with(links: Links, kind: Kind, texts: dict[str, str]) -> Links:
    new = {url: text for url, text in texts.items() if url not in links.found.get(kind, ())}
    return links.union(Links({kind: new}, {})) if new else links


def _hrefs(page: Page) -> Hrefs:
    """Of a body that is neither HTML nor SVG."""
    hrefs: Hrefs = {}
    if page.format is Format.CSS:
        add_spans(hrefs, syntaxes.css(page.text), Kind.ASSET)
    elif page.format is Format.SCRIPT:
        add_found(hrefs, scripts.script_links(page.text, page.url))
    elif page.format is Format.MANIFEST:
        add_found(hrefs, scripts.manifest_links(page.text))
    elif page.format is Format.PLAYLIST:
        add_found(hrefs, scripts.playlist_links(page.text))
    elif page.format is Format.SITEMAP:
        from spider_base.markup.sitemaps import read_sitemap  # Most crawls never load lxml.

        hrefs, is_cut_off = read_sitemap(page.body)
        page.doubt = page.doubt or ("the list breaks off before its end" if is_cut_off else None)
    return hrefs


def _routes(page: Page) -> Iterator[tuple[str, str]]:
    """On a drawn page, #/route is a page of its own. #/ is the page itself."""
    scan = page.scan(anchors=True)
    anchors = set(scan.anchors) - {""}
    for href, text in scan.hyperlinks().items():
        if unquote(href.partition("?id=")[2]) in anchors:  # Docsify's link to a heading.
            href = href.partition("?id=")[0]
        if (route := route_of(href)) and (url := resolve(href, page.base)):
            yield url + route, text
