"""Where links stand in HTML. Finding links and rewriting them both read this one table."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from spider_base.markup.syntaxes import Syntax, css, lazy, refresh, single, srcset
from spider_base.values import Kind


class Place(NamedTuple):
    syntax: Syntax
    kind: Kind


_PAGE, _ASSET, _EMBED = (
    Place(single, Kind.PAGE),
    Place(single, Kind.ASSET),
    Place(single, Kind.EMBED),
)
_PICTURE, _SCRIPT = Place(single, Kind.IMAGE), Place(single, Kind.SCRIPT)
_SET, _LAZY = Place(srcset, Kind.IMAGE), Place(lazy, Kind.ASSET)
_LAZY_PICTURE = Place(lazy, Kind.IMAGE)
_IMAGE = {"src": _PICTURE, "lowsrc": _PICTURE}
_IMAGE |= dict.fromkeys(("srcset", "data-srcset", "data-lazy-srcset"), _SET)
_IMAGE |= dict.fromkeys(("data-src", "data-lazy-src", "data-original", "data-lazy"), _LAZY_PICTURE)
_FRAME = {"src": _EMBED, "data-src": Place(lazy, Kind.EMBED), "longdesc": Place(lazy, Kind.PAGE)}
_SVG = {"href": _ASSET, "xlink:href": _ASSET}

# element -> attribute -> how to read it. `places` refines <link> and those in ONLY_IF.
ELEMENTS: dict[str, dict[str, Place]] = {
    "a": {"href": _PAGE, "xlink:href": _PAGE},
    "area": {"href": _PAGE},
    "link": {"href": _PAGE, "imagesrcset": _SET},
    "meta": {"content": Place(refresh, Kind.PAGE)},
    "img": _IMAGE,
    "source": _IMAGE | {"src": _ASSET, "data-src": _LAZY},  # A <video>'s.
    "input": {"src": _PICTURE},
    "video": {"src": _ASSET, "poster": _PICTURE, "data-src": _LAZY, "data-poster": _LAZY},
    "audio": {"src": _ASSET, "data-src": _LAZY},
    "script": {"src": _SCRIPT} | _SVG,
    "image": dict.fromkeys(("src", *_SVG), _PICTURE),
    "use": _SVG,
    "feimage": _SVG,
    "frame": _FRAME,
    "iframe": _FRAME,
    "object": {"data": _EMBED},
    "param": {"value": _ASSET},
    "embed": {"src": _EMBED},
    **{tag: {"src": _ASSET} for tag in ("track", "bgsound")},
    **{tag: {"background": _PICTURE} for tag in ("body", "table", "tr", "td", "th")},
}
ANY_ELEMENT = {"style": Place(css, Kind.ASSET)}
ANY_ELEMENT |= dict.fromkeys(("data-bg", "data-background", "data-background-image"), _LAZY_PICTURE)

ONLY_IF = {
    "meta": ("http-equiv", ["refresh"]),
    "input": ("type", ["image"]),
    "param": ("name", ["movie", "src"]),
}
_SOCIAL = re.compile("(?i)og:image(:url|:secure_url)?|twitter:image(:src)?")
# The first that fits a <link>'s "REL as=AS type=TYPE" tells its kind. Any other is a page.
_LINK_KINDS = {
    re.compile(pattern): kind
    for pattern, kind in {
        "^ as=|preconnect|dns-prefetch|pingback|webmention|profile|edituri|schema|openid": None,
        "stylesheet| as=style ": Kind.STYLE,
        "modulepreload|preload.* as=script ": Kind.SCRIPT,
        "icon.* as=|image_src|apple-touch| as=image ": Kind.IMAGE,
        r"preload|prefetch|\bmanifest.* as=": Kind.ASSET,
        r"alternate.* type=.*(rss|atom|rdf|feed\+json)": Kind.FEED,
        r"^https?:|shortlink|shorturl|amphtml|wlwmanifest|\b(edit|service|hub|micropub)\b.* as="
        r"|_endpoint| type=.*(oembed|opensearch|json|x-wiki)": Kind.MACHINE,
    }.items()
}


@lru_cache(maxsize=256)
def _link_places(rel: str, loads: str, media_type: str) -> Mapping[str, Place]:
    told = f"{rel[:200]} as={loads[:200]} type={media_type[:200]}".lower()
    kind = next((kind for fits, kind in _LINK_KINDS.items() if fits.search(told)), Kind.PAGE)
    return ELEMENTS["link"] | {"href": Place(single, kind)} if kind else {}


def places(tag: str, attributes: Mapping[str, str]) -> Mapping[str, Place]:
    """The attributes that can hold links on this element, but for those of ANY_ELEMENT."""
    if tag == "link":
        get = attributes.get
        return _link_places(get("rel", ""), get("as", ""), get("type", ""))
    if tag == "meta" and _SOCIAL.fullmatch(
        attributes.get("property") or attributes.get("name", "")
    ):
        return {"content": Place(lazy, Kind.IMAGE)}
    if tag in ONLY_IF:
        name, values = ONLY_IF[tag]
        if attributes.get(name, "").strip().lower() not in values:
            return {}
    return ELEMENTS.get(tag, {})
