"""Files that frameworks load only on a click or a search, under names that no link spells out."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from spider_base.markup.formats import MAX_MARKUP_SIZE, inflate
from spider_base.urls import folder_of, target_of

_ENTRY = "pagefind-entry.json"
NAMES = ".js", _ENTRY, ".pf_meta"  # The endings of the files that `beside_file` knows.
_DOXYGEN_TREE = re.compile(rb"var \w+ =\r?\n\[\r?\n +\[ \"")
# In CBOR, a byte gives the length of the text that follows. After a page's comes a number.
_PAGEFIND_PART = re.compile(rb"(?s)[\x68-\x77](?=([a-z-]{2,12}_[0-9a-f]{7,})(.))")


def beside_page(url: str, guesses: dict[str, str]) -> Iterator[str]:
    if any("/immutable/entry/start." in href for href in guesses):  # SvelteKit's data for a route.
        path = url.partition("?")[0].rstrip("/")
        yield f"{path}__data.json" if path.endswith(".html") else f"{path}/__data.json"


def beside_file(url: str, body: bytes) -> Iterator[str]:
    """The hrefs are relative to the file."""
    if url.endswith(".lean.js"):  # VitePress loads the page's full script when a link is clicked.
        yield url.removesuffix(".lean.js") + ".js"
    elif url.endswith("/search/searchdata.js"):
        yield from _doxygen_search(body.decode(errors="replace"))
    elif url.endswith("/navtreedata.js") or _DOXYGEN_TREE.match(body):
        yield from _doxygen_tree(body.decode(errors="replace"))
    elif url.endswith(".js") and b"pagefind.js" in body:
        yield _ENTRY
        for up in range(min(target_of(folder_of(url)).count("/"), 4)):
            yield f"{'../' * up}pagefind/{_ENTRY}"
    elif url.endswith(_ENTRY):
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            for each in json.loads(body)["languages"].values():
                yield f"pagefind.{each['hash']}.pf_meta"
                yield f"wasm.{each['wasm'] or 'unknown'}.pagefind"
            yield from ("pagefind.js", "pagefind-worker.js")
    elif url.endswith(".pf_meta"):
        for match in _PAGEFIND_PART.finditer(inflate(body, MAX_MARKUP_SIZE)[0] or body):
            if len(match[1]) == match[0][0] - 0x60:
                for kind in ["fragment"] if match[2] < b" " else ["index", "filter"]:
                    yield f"{kind}/{match[1].decode()}.pf_{kind}"


def _doxygen_tree(text: str) -> Iterator[str]:
    """An entry ends with the name of its children's script. Each line of the index is a file."""
    yield from (f"{name}.js" for name in re.findall(r', "([\w-]+)" \]', text))
    index = text.partition("NAVTREEINDEX =")[2].partition("]")[0]
    yield from (f"navtreeindex{number}.js" for number in range(index.count('"') // 2))


def _doxygen_search(text: str) -> Iterator[str]:
    """A file for each section and first letter. Older versions have a page beside it."""
    letters, _, rest = text.partition("indexSectionNames")
    sections = (re.findall(r'\d: "(.*)"', each) for each in (letters, rest))
    for firsts, name in zip(*sections, strict=False):
        for number in range(len(firsts)):
            yield from (f"{name}_{number:x}.js", f"{name}_{number:x}.html")
    yield from ["nomatches.html"] if rest else ()
