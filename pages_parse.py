"""A page -> the URLs that a browser would follow or load from it, by kind.

spider_base/markup finds the links as they are written. Here they are resolved, and the page's
robots rules are applied to them.
"""

from collections.abc import Iterator
from urllib.parse import unquote

from spider_base.frontier.robots import product_token
from spider_base.markup import frameworks, scripts, syntaxes
from spider_base.markup.formats import Format
from spider_base.markup.scan import Hrefs, add_found, add_spans
from spider_base.page import Page
from spider_base.urls import resolve, resolve_all, resolve_header, route_of
from spider_base.values import Kind, Links


def parse_links(page: Page, user_agent: str = "") -> Links:
    hrefs: Hrefs = {}
    base, encoding = page.url, "utf-8"
    robots = page.headers.getlist("x-robots-tag")
    if page.format in (Format.HTML, Format.SVG):
        hrefs, base = page.scan().hrefs, page.base
        if not all("".join(texts).isascii() for texts in hrefs.values()):
            encoding = page.encoding
        robots += page.scan().robots
    elif page.format is Format.CSS:
        add_spans(hrefs, syntaxes.css(page.text), Kind.ASSET)
    elif page.format is Format.SCRIPT:
        add_found(hrefs, scripts.script_links(page.text, page.url))
    elif page.format is Format.MANIFEST:
        add_found(hrefs, scripts.manifest_links(page.text))
    elif page.format is Format.PLAYLIST:
        add_found(hrefs, scripts.playlist_links(page.text))
    elif page.format is Format.SITEMAP:
        from spider_base.markup.sitemaps import read_sitemap  # Most crawls never load lxml.

        hrefs = read_sitemap(page.body)

    found = {kind: _resolved(texts, base, encoding) for kind, texts in hrefs.items()}
    if page.url.endswith(frameworks.NAMES) or (page.is_html and Kind.GUESS in hrefs):
        guesses = (
            frameworks.beside_page(page.url, hrefs.get(Kind.GUESS, {}))
            if page.is_html
            else frameworks.beside_file(page.url, page.body)
        )
        if urls := _resolved(dict.fromkeys(guesses, ""), page.url, "utf-8"):
            found.setdefault(Kind.GUESS, {}).update(urls)
    if page.rendered:
        found.setdefault(Kind.PAGE, {}).update(_routes(page))
    for span in syntaxes.refresh(page.headers.get("refresh", "")):
        if url := resolve_header(span.href, page.url):
            found.setdefault(Kind.PAGE, {}).setdefault(url, "")
    if robots and _says_nofollow(robots, product_token(user_agent)):
        for kind in (Kind.PAGE, Kind.FEED, Kind.MACHINE):
            found.setdefault(Kind.NOFOLLOW, {}).update(found.pop(kind, {}))
    return Links({kind: urls for kind, urls in found.items() if urls}, {}, edited=page.rendered)


def _routes(page: Page) -> Iterator[tuple[str, str]]:
    """On a drawn page, #/route is a page of its own. #/ is the page itself."""
    scan = page.scan(anchors=True)
    anchors = set(scan.anchors) - {""}
    for href, text in scan.hyperlinks().items():
        if unquote(href.partition("?id=")[2]) in anchors:  # Docsify's link to a heading.
            href = href.partition("?id=")[0]
        if (route := route_of(href)) and (url := resolve(href, page.base)):
            yield url + route, text


def _resolved(texts: dict[str, str], base: str, encoding: str) -> dict[str, str]:
    if "" in texts:  # A link to the page itself.
        texts = texts.copy()
        del texts[""]
    urls = dict(zip(resolve_all(texts, base, encoding), texts.values(), strict=True))
    urls.pop("", None)
    return urls


def _says_nofollow(directives: list[str], token: str) -> bool:
    for directive in directives:
        agent = "robots"
        for part in directive.lower().split(","):
            name, colon, rest = (each.strip() for each in part.partition(":"))
            if colon and name.startswith(("max-", "unavailable")):
                continue
            agent, words = (name, rest) if colon else (agent, name)
            if agent in ("robots", token) and {"nofollow", "none"} & set(words.split()):
                return True
    return False
