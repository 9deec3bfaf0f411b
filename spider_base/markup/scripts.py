"""What scripts, import maps, web manifests and HLS playlists load, read without running them.

Each reader takes linear time. What a script loads only when some code runs is a guess.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from spider_base.values import Kind

Found = Iterator[tuple[Kind, str]]

JSON = re.compile(r'\s*+(\[|\{\s*+["}])')  # The start of a <script> that holds data.
_QUOTED = r"""(?:"([^"\\\n]*+)"|'([^'\\\n]*+)'|`([^`\\$\n]*+)`)"""
_GAP = r"\s*+(?:/\*[^*]{0,200}+\*/\s*+){0,5}"
_NAMES_A_FILE = rf"""(?<![\w$.])(?:(?P<static>from|import)\s*+{_QUOTED}
    |(?P<lazy>import|importScripts|new\s++(?:Shared)?Worker)\s*+\({_GAP}{_QUOTED}\s*+[,)]
    |(?P<beside>new\s++URL)\({_GAP}{_QUOTED}\s*+,\s*+import\.meta\.url)"""
# Plain code, strings and comments are skipped in one go. BRACES count only in a template's ${...}.
_NEXT_TOKEN = rf"""(?:[^fin"'`/BRACES]++|f(?!rom)|i(?!mport)|n(?!ew\s++[SWU])
    |"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|//[^\n]*+|/\*.*?(?:\*/|\Z))*+
    (?:{_NAMES_A_FILE}|(?P<mark>[`/BRACES])|.)"""
_IN_CODE, _IN_TEMPLATE = (_NEXT_TOKEN.replace("BRACES", braces) for braces in ("", "{}"))
_TEMPLATE_TEXT = re.compile(r"(?s)(?:[^`\\$]++|\\.|\$(?!\{))*+(`|\$\{)?")
_BEFORE_PATTERN = re.compile(r"(?:[=(,:;!&|?{}\[>+*%~^-]|\breturn|\bcase|\btypeof)\s*\Z")
_PATTERN = re.compile(r"(?:[^/\\\[\n]++|\\.|\[(?:[^\]\\\n]++|\\.)*+\]?)*+/?")
# Each starts with a literal, which re finds quickly. Most scripts have none, and need no more.
_HINTS = (
    r"""import(?:\s*\(\s*["'`/]|\s*["'][./h]|Scripts|\.meta\.url)""",
    r"""from\s*["'](?:\.{0,2}/|https?:)""",
    r"Worker\s*\(",
)
_PATH = re.compile(r"\.{0,2}/|https?://")
_VITE_FILES = re.compile(r"__vite__(?:mapDeps=[^\[]{0,80}|fileDeps=)\[([^\]]*+)")
_PLAYLIST_LINK = re.compile(r'(?m)^(?:#EXT[^\n]*?[:,]URI="([^"\n]*+)"|[ \t]*+([^#\s][^\r\n]*+))')


def script_links(text: str, url: str = "") -> Found:
    if not (hints := [found.start() for hint in _HINTS for found in re.finditer(hint, text)]):
        return
    last = max(hints)  # Imports often stand at the top, and the rest need not be read.
    position, open_braces = 0, list[int]()  # For each template that we are in.
    in_code, in_template = (re.compile(each, re.X | re.S) for each in (_IN_CODE, _IN_TEMPLATE))
    while position <= last and (
        match := (in_template if open_braces else in_code).match(text, position)
    ):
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
