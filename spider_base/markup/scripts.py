"""What scripts, import maps, web manifests and HLS playlists load, read without running them.

Each reader takes linear time. What a script loads only when some code runs is a guess.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from spider_base.values import Kind

Found = Iterator[tuple[Kind, str]]

_QUOTED = r"""(?:"([^"\\\n]*+)"|'([^'\\\n]*+)'|`([^`\\$\n]*+)`)"""
_GAP = r"\s*+(?:/\*[^*]{0,200}+\*/\s*+){0,5}"
# Tokens that hold text, or that name a file. `braces` are wanted only inside a template's ${...}.
_TOKENS = rf"""(?=[fin"'`/{{braces}}])(?:
    (?<![\w$.])(?:(?P<static>from|import)\s*+{_QUOTED}
        |(?P<lazy>import|importScripts|new\s++(?:Shared)?Worker)\s*+\({_GAP}{_QUOTED}\s*+[,)]
        |(?P<beside>new\s++URL)\({_GAP}{_QUOTED}\s*+,\s*+import\.meta\.url)
    |"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|//[^\n]*+|/\*.*?(?:\*/|\Z)
    |(?P<mark>[`/{{braces}}]))"""
_IN_CODE, _IN_TEMPLATE = (
    re.compile(_TOKENS.replace("{braces}", braces), re.VERBOSE | re.DOTALL) for braces in ("", "{}")
)
_TEMPLATE_TEXT = re.compile(r"(?s)(?:[^`\\$]++|\\.|\$(?!\{))*+(`|\$\{)?")
_BEFORE_PATTERN = re.compile(r"(?:[=(,:;!&|?{}\[>+*%~^-]|\breturn|\bcase|\btypeof)\s*\Z")
_PATTERN = re.compile(r"(?:[^/\\\[\n]++|\\.|\[(?:[^\]\\\n]++|\\.)*+\]?)*+/?")
_HINT = re.compile(r"""import(?:Scripts)?\s*[("']|from\s*["']|import\.meta\.url|Worker\s*\(""")
_PATH = re.compile(r"\.{0,2}/|https?://")
_VITE_FILES = re.compile(r"__vite__(?:mapDeps=[^\[]{0,80}|fileDeps=)\[([^\]]*+)")
_PLAYLIST_LINK = re.compile(r'(?m)^(?:#EXT[^\n]*?[:,]URI="([^"\n]*+)"|[ \t]*+([^#\s][^\r\n]*+))')


def script_links(text: str, url: str = "") -> Found:
    if not _HINT.search(text):
        return
    position, open_braces = 0, list[int]()  # For each template that we are in.
    while match := (_IN_TEMPLATE if open_braces else _IN_CODE).search(text, position):
        position, mark = match.end(), match["mark"]
        if mark == "/":
            if _BEFORE_PATTERN.search(text, max(0, position - 12), position - 1):
                position = _end_of(_PATTERN, text, position)
        elif mark == "{" or (mark == "}" and open_braces[-1]):
            open_braces[-1] += 1 if mark == "{" else -1
        elif mark:
            del open_braces[len(open_braces) - (mark == "}") :]
            position = _end_of(_TEMPLATE_TEXT, text, position)
            open_braces += [0] if text[position - 1] == "{" else []
        elif match.lastindex:
            href = match[match.lastindex]
            # A bare name such as "react" means what an import map says, and no file.
            if _PATH.match(href) or match["beside"] or match["lazy"] == "importScripts":
                yield Kind.SCRIPT if match["static"] else Kind.GUESS, href
    yield from _vite_files(text, url)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    return match.end() if (match := pattern.match(text, start)) else start


def _vite_files(text: str, url: str) -> Found:
    """Vite lists the styles of lazy chunks by their path from the site's base, as assets/a.css."""
    for listed in _VITE_FILES.findall(text):
        for name in re.findall(r"""["'`]([^"'`]++)["'`]""", listed):
            base, found, _ = url.rpartition(f"/{name.partition('/')[0]}/")
            yield Kind.GUESS, f"{base}/{name}" if found and name[0] not in "./" else name


def import_map_links(text: str) -> Found:
    table = _json(text)
    for names in (table.get("imports"), *_object(table.get("scopes")).values()):
        for href in _object(names).values():
            if isinstance(href, str) and not href.endswith("/"):
                yield Kind.GUESS, href


def manifest_links(text: str) -> Found:
    manifest = _json(text)
    shortcuts = (_object(each).get("icons") for each in _array(manifest.get("shortcuts")))
    for images in (manifest.get("icons"), manifest.get("screenshots"), *shortcuts):
        for image in _array(images):
            if isinstance(href := _object(image).get("src"), str):
                yield Kind.IMAGE, href


def playlist_links(text: str) -> Found:
    for in_tag, line in _PLAYLIST_LINK.findall(text) if text.startswith("#EXTM3U") else ():
        yield Kind.ASSET, in_tag or line


def _json(text: str) -> dict[str, Any]:
    try:
        return _object(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _array(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
