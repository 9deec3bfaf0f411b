"""The name of each file in offline/: the site's own, unless it is taken or unfit for a file.

Names are claimed in a temporary database, so memory stays flat. Two that differ only in letter
case or Unicode form clash, as they would on macOS and Windows.
"""

import posixpath
import re
import sqlite3
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote

from spider_base.names import hash_tag, own_name, safe_name
from spider_base.plugin import Result
from spider_base.urls import folder_of, site_of, target_of
from spider_plugins.offline.headers import FILE_NAME

_HTML = ".html", ".htm"
_BINDING = ".xhtml", ".css", ".svg", ".js", ".mjs", ".pdf"  # Browsers go by these endings.
_ACTIVE = re.compile(r"(?i)^[^.]*$|\.(\w?html?|svg|xml|css|m?js|php\d?)$")
_LONGEST = 500  # Characters in all folders.
_FOLDER = "/"  # In place of a digest.


def rank(saved: Result) -> int:
    """Names are claimed in this order. Those that can also be a folder's, or a twin's, wait."""
    path, mark, _ = target_of(saved.url).partition("?")
    last = path.rpartition("/")[2]
    return 2 if mark or "#" in saved.url else int(bool(last) and "." not in last)


def digest_of(saved: Result) -> str:
    """Of what the copy is made from, which for a drawn page is not the body."""
    return str(saved.drawn or saved.sha256)


class Names:
    """The site `root` is at the top, and every other in a folder named as in pages/."""

    def __init__(self, root: str | None) -> None:
        self._root = root
        self._db = sqlite3.connect("")
        self._db.executescript(
            "CREATE TABLE taken (key PRIMARY KEY, name, digest) WITHOUT ROWID;"
            "CREATE TABLE urls (url PRIMARY KEY, name) WITHOUT ROWID;"
        )
        self._can_be_folder = lru_cache(maxsize=4096)(self._claim_folder)

    def close(self) -> None:
        self._db.close()

    def of(self, url: str) -> str | None:
        row = self._db.execute("SELECT name FROM urls WHERE url = ?", [url]).fetchone()
        return row and str(row[0])

    def is_taken(self, name: str) -> bool:
        """By a file of just this name."""
        sql = "SELECT 1 FROM taken WHERE key = ? AND name = ? AND digest != ?"
        return bool(self._db.execute(sql, [_key(name), name, _FOLDER]).fetchone())

    def hold_folder(self, saved: Result) -> None:
        """Before any file is named, so that /api does not keep /api/7 from its name."""
        self._can_be_folder(self._place(saved)[1].removesuffix("/"))

    def claim(self, saved: Result) -> bool:
        """False if the URL shares the file of another, which has the same name and bytes."""
        for name in self._choices(saved):
            if self._can_be_folder(posixpath.dirname(name)):
                holder = self._take(name, digest_of(saved))
                if holder in (None, (name, digest_of(saved))):
                    self._db.execute("INSERT OR IGNORE INTO urls VALUES (?, ?)", [saved.url, name])
                    return holder is None
        return False

    def reserve(self, name: str) -> bool:
        return self._can_be_folder(posixpath.dirname(name)) and not self._take(name, "")

    def for_redirect(self, url: str) -> str | None:
        """A free name at which a static host would answer for this URL."""
        path, mark, _ = target_of(url).partition("?")
        name = path + "index" * path.endswith("/") + ".html" * (not path.lower().endswith(_HTML))
        parts = list(map(own_name, name.split("/")[1:]))
        if mark or site_of(url) != self._root or None in parts or len(name) > _LONGEST:
            return None
        name = "/".join(filter(None, parts))
        return name if self.reserve(name) else None

    def _take(self, name: str, digest: str) -> tuple[str, str] | None:
        """Gives the name and digest of what holds it already."""
        row = _key(name), name, digest
        if self._db.execute("INSERT OR IGNORE INTO taken VALUES (?, ?, ?)", row).rowcount:
            return None
        found = self._db.execute("SELECT name, digest FROM taken WHERE key = ?", row[:1])
        return found.fetchone()  # type: ignore[no-any-return]

    def _claim_folder(self, folder: str) -> bool:
        if not folder:
            return True
        if not self._can_be_folder(posixpath.dirname(folder)):
            return False
        holder = self._take(folder, _FOLDER)
        return not holder or holder[1] == _FOLDER

    def _place(self, saved: Result) -> tuple[str, str]:
        """Its site's folder and its own, each with a closing slash unless it is the top."""
        top = "" if site_of(saved.url) == self._root else (saved.path or "").split("/")[1] + "/"
        folder = "".join(map(_folder_name, target_of(folder_of(saved.url)).split("/")[1:-1]))
        return top, top + folder * (len(folder) < _LONGEST)

    def _choices(self, saved: Result) -> Iterator[str]:
        (top, folder), kept = self._place(saved), posixpath.basename(saved.path or "")
        path, mark, _ = target_of(saved.url).partition("?")
        last = posixpath.basename(path)
        ending, tag = posixpath.splitext(kept)[1], hash_tag(saved.url)
        stem = kept.removesuffix(ending).removesuffix(tag)
        hashed = stem + tag + ending
        own, is_html = own_name(last), ending.lower() in _HTML
        if (mark or not last.endswith(ending)) and (given := _download_name(saved, ending)):
            yield folder + given
            yield folder + tag.join(posixpath.splitext(given))
        if (mark or "#" in saved.url) and (is_html or not last.endswith(ending)):
            pass  # The query tells what it is.
        elif not last:
            yield f"{folder}index{ending}"
        elif own and own.endswith(ending):
            yield folder + own
        elif own:
            if "." not in own and ending not in _BINDING + _HTML:
                yield folder + own
            yield folder + own + ending  # Static hosts serve about.html as /about.
        yield folder + hashed
        yield top + hashed
        yield hashed


def _download_name(saved: Result, ending: str) -> str | None:
    """The server's, unless a browser would then take the file for something else."""
    name = own_name(quote(saved.notes.get(FILE_NAME, ""), safe="")) if saved.packed_notes else None
    if not name or name.lower().endswith(ending):
        return name
    return None if ending in _BINDING or _ACTIVE.search(name) else name


@lru_cache(maxsize=4096)
def _folder_name(segment: str) -> str:
    return (own_name(segment) or safe_name(segment)[0] + hash_tag(segment)) + "/"


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name.upper().casefold())
