"""Gives folder seeds their URLs, and finds the address that a built site was made for."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from spider_base.config.seeds import Seeds
from spider_base.errors import PageError
from spider_base.fetch.folders import StaticSite
from spider_base.markup.scan import Scan, scan
from spider_base.urls import resolve, target_of
from spider_base.values import Kind

FOUND = "found"
_SAMPLE = 12  # Pages and sitemap entries that are looked at.
_CLEAR = 2 / 3  # The share of those that must agree.


def place(seeds: Seeds, site_url: str | None, output: Path | None, *, is_check: bool) -> None:
    """Raises ValueError if `site_url` does not fit the seeds."""
    if site_url and site_url != FOUND:
        seeds.stand_for(site_url)
    for home in list(seeds.homes.values()):
        if not home.folder:
            continue
        site = StaticSite(home.folder, output)
        if not is_check and site.file_at(""):
            continue
        pages, base = list(site.pages()), home.base
        is_wanted = is_check and site_url == FOUND and len(seeds.urls) == 1
        if is_wanted and (found := find_address(site, pages)):
            base = seeds.stand_for(found)
            seeds.is_address_found = True
        if not pages:
            seeds.empty_folders.append(home.folder)
        elif pages[0]:
            del seeds.urls[base]
        seeds.urls.update(dict.fromkeys(base + page for page in pages))


def find_address(site: StaticSite, pages: list[str]) -> str | None:
    """The address on which the folder's canonical links agree, or else its sitemap or links."""
    canonicals: list[str | None] = []
    assets: list[str] = []
    linked: list[str] = []
    for page in _sample(pages):
        file = site.file_at(page)
        found = scan(_read(file), None)
        assets += (href for kind in (Kind.STYLE, Kind.SCRIPT) for href in found.hrefs.get(kind, ()))
        linked += _link_votes(site, found)
        if url := resolve(found.canonical or ""):
            canonicals.append(next((base for base, at in _splits(site, url) if at == file), None))
    for votes in (canonicals, _sitemap_votes(site), linked):
        counts = Counter(votes)
        for base, count in counts.most_common(1):
            if base and count > _CLEAR * counts.total() and _is_built_for(base, site, assets):
                return base
    return None


def _sitemap_votes(site: StaticSite) -> Iterator[str | None]:
    """A site in several languages has a sitemap in the folder of each."""
    for path in sorted([*site.root.glob("sitemap*.xml*"), *site.root.glob("*/sitemap.xml")]):
        from spider_base.markup.sitemaps import read_sitemap  # It loads lxml.

        with suppress(PageError):
            file = site.file_at(path.relative_to(site.root).as_posix())
            hrefs = read_sitemap(_read(file))[0].get(Kind.LISTED, {})
            for url in filter(None, map(resolve, _sample(list(hrefs)))):
                yield next((base for base, _ in _splits(site, url)), None)


def _link_votes(site: StaticSite, page: Scan) -> Iterator[str]:
    """Where its own stylesheets are said to be, if most of its links there lead to its pages."""
    for url in filter(None, map(resolve, page.hrefs.get(Kind.STYLE, ()))):
        for base, _ in islice(_splits(site, url), 1):
            links = (each for each in page.hrefs[Kind.PAGE] if each.startswith(base))
            paths = [each.removeprefix(base).partition("?")[0] for each in links]
            if 2 * sum(bool(site.file_at(path)) for path in paths) > len(paths):
                yield base


def _splits(site: StaticSite, url: str) -> Iterator[tuple[str, str]]:
    """Each base under which the URL would be a file of the folder, and that file."""
    url = url.partition("?")[0]
    for whole in (url, url + "/"):
        for end in range(url.index("/", 8), len(whole)):
            if whole[end] == "/" and end < len(url) and (file := site.file_at(whole[end + 1 :])):
                yield whole[: end + 1], file


def _is_built_for(base: str, site: StaticSite, assets: list[str]) -> bool:
    """A preview that is built for the root may name a base path in its canonical links."""
    rooted = [href.partition("?")[0] for href in assets if href[:1] == "/" != href[1:2]]
    strays = [href for href in rooted if not href.startswith(target_of(base))]
    return 2 * sum(bool(site.file_at(href)) for href in strays) <= len(rooted)


def _sample(items: list[str]) -> list[str]:
    return items[:: len(items) // _SAMPLE + 1]


def _read(file: str | None) -> bytes:
    with suppress(OSError):  # The crawl will tell.
        return Path(file).read_bytes() if file else b""
    return b""
