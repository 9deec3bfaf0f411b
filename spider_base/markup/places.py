"""Where links stand in HTML. Finding links and rewriting them both read this one table."""

import re
from collections.abc import Mapping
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
_SET, _LAZY = Place(srcset, Kind.ASSET), Place(lazy, Kind.ASSET)
_IMAGE = {"src": _ASSET, "lowsrc": _ASSET}
_IMAGE |= dict.fromkeys(("srcset", "data-srcset", "data-lazy-srcset"), _SET)
_IMAGE |= dict.fromkeys(("data-src", "data-lazy-src", "data-original", "data-lazy"), _LAZY)
_FRAME = {"src": _EMBED, "data-src": Place(lazy, Kind.EMBED), "longdesc": Place(lazy, Kind.PAGE)}
_SVG = {"href": _ASSET, "xlink:href": _ASSET}

# element -> attribute -> how to read it. `places` refines <link> and those in ONLY_IF.
ELEMENTS: dict[str, dict[str, Place]] = {
    "a": {"href": _PAGE, "xlink:href": _PAGE},
    "area": {"href": _PAGE},
    "link": {"href": _PAGE, "imagesrcset": _SET},
    "meta": {"content": Place(refresh, Kind.PAGE)},
    "img": _IMAGE,
    "source": _IMAGE,
    "input": {"src": _ASSET},
    "video": {"src": _ASSET, "poster": _ASSET, "data-src": _LAZY, "data-poster": _LAZY},
    "audio": {"src": _ASSET, "data-src": _LAZY},
    "script": {"src": _ASSET} | _SVG,
    "image": {"src": _ASSET} | _SVG,
    "use": _SVG,
    "feimage": _SVG,
    "frame": _FRAME,
    "iframe": _FRAME,
    "object": {"data": _EMBED},
    "param": {"value": _ASSET},
    "embed": {"src": _EMBED},
    **{tag: {"src": _ASSET} for tag in ("track", "bgsound")},
    **{tag: {"background": _ASSET} for tag in ("body", "table", "tr", "td", "th")},
}
ANY_ELEMENT = {"style": Place(css, Kind.ASSET)}
ANY_ELEMENT |= dict.fromkeys(("data-bg", "data-background", "data-background-image"), _LAZY)

ONLY_IF = {
    "meta": ("http-equiv", ["refresh"]),
    "input": ("type", ["image"]),
    "param": ("name", ["movie", "src"]),
}
_ASSET_RELS = re.compile("icon|preload|prefetch|manifest|image_src|apple-touch")
_NO_LINK_RELS = re.compile(
    "preconnect|dns-prefetch|pingback|webmention|profile|edituri|schema|openid"
)


def places(tag: str, attributes: Mapping[str, str]) -> Mapping[str, Place]:
    """The attributes that can hold links on this element, but for those of ANY_ELEMENT."""
    if tag == "link":
        rel = attributes.get("rel", "").lower()
        if not rel or _NO_LINK_RELS.search(rel):
            return {}
        if "stylesheet" in rel or attributes.get("as") == "style":
            return {"href": _EMBED}
        if _ASSET_RELS.search(rel):
            return ELEMENTS[tag] | {"href": _ASSET}
    elif tag in ONLY_IF:
        name, values = ONLY_IF[tag]
        if attributes.get(name, "").strip().lower() not in values:
            return {}
    return ELEMENTS.get(tag, {})
