"""Seeds as people type them: URLs with or without a scheme, and folders."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from upa_url import URL

from spider_base.errors import ConfigError
from spider_base.text import read_lines
from spider_base.urls import origin_of, resolve

_CLEAN = re.compile(r"https?://[^\s@,;\"']+")
_FOLDER = re.compile(r"\.\.?([/\\]|$)|/(?!/)|~/|[A-Za-z]:[/\\]|\\\\")
_REMARK = re.compile(r"\t|\s[#;]")
# A space after a host, a folder or a file name starts a remark. Elsewhere it may be in the URL.
_COMPLETE = re.compile(r"(\w+://)?[^/]+|.*/|.*\.\w{2,5}")
_HOST = re.compile(r"(?:[^/]*@)?(\[.*?\]|[^/:?#]*)(?::(\d+))?(?:[/?#]|$)")


@dataclass
class Seeds:
    urls: dict[str, None] = field(default_factory=dict)  # A set that keeps its order.
    folders: dict[str, Path] = field(default_factory=dict)  # By the origin that serves each.
    passwords: dict[str, str] = field(default_factory=dict, repr=False)  # origin -> user:password

    def add(self, text: str, base: Path) -> None:
        """Raises ValueError with the cause, which never quotes a password."""
        if _CLEAN.fullmatch(text) and (clean := resolve(text)):
            self.urls[clean] = None
            return
        if re.search(r"(?i)://.*[\s,;\"]https?://", text.partition(" #")[0]):
            raise ValueError("it holds more than one URL; give each a line of its own")
        text = _REMARK.split(text, 1)[0].strip().rstrip(",;").strip("\"'<>“”‘’").strip()
        if _FOLDER.match(text):
            self._add_folder(base / Path(text).expanduser())
            return
        text, *rest = text.split(maxsplit=1) or [""]
        if rest and not _COMPLETE.fullmatch(text):
            raise ValueError("a space in a URL is written %20, and a remark starts with ' #'")
        whole = text if "://" in text.partition("?")[0] else _with_scheme(text, base)
        url = resolve(whole)
        if url is None:
            raise ValueError("not a valid http or https URL")
        self.urls[url] = None
        if (typed := URL(whole)).username or typed.password:
            self.passwords[origin_of(url)] = unquote(f"{typed.username}:{typed.password}")

    def _add_folder(self, folder: Path) -> None:
        folder = folder.resolve()
        if not folder.is_dir():
            cause = f"{folder} is a file; name its folder" if folder.exists() else None
            raise ValueError(cause or f"there is no folder {folder}")
        if folder in self.folders.values():
            return
        name = re.sub("[^a-z0-9]+", "-", folder.name.lower())[:50].strip("-") or "folder"
        if f"http://{name}.localhost" in self.folders:
            name += f"-{len(self.folders) + 1}"
        self.folders[f"http://{name}.localhost"] = folder
        self.urls[f"http://{name}.localhost/"] = None


def _with_scheme(text: str, base: Path) -> str:
    text = text.removeprefix("//")
    match = _HOST.match(text)
    if not match or text.lower().startswith("mailto:"):
        raise ValueError("not a valid http or https URL")
    host, port = match.groups()
    if not (port or "." in host or host.lower() == "localhost" or host.startswith("[")):
        hint = f"; the folder is written ./{text}" if (base / text).is_dir() else ""
        raise ValueError(f"{host!r} is not a URL{hint}")
    return f"{'https' if port in (None, '443') else 'http'}://{text}"


def seeds_from(texts: Iterable[str | Path]) -> Seeds:
    """Seeds given as arguments."""
    seeds = Seeds()
    for number, text in enumerate(texts, 1):
        try:
            seeds.add(str(text.absolute()) if isinstance(text, Path) else text.strip(), Path())
        except ValueError as error:
            raise ConfigError(f"seed {number}: {error}") from None
    return seeds


def read_seeds(path: Path) -> Seeds:
    """A seed list. Its first line may be a title, and folders are relative to the file."""
    seeds, first, columns = Seeds(), True, None
    for number, line in enumerate(read_lines(path), 1):
        line = line.replace("\u200b", "").strip()
        if not line.strip(',;"') or line.startswith(("#", ";")):
            continue
        try:
            cell = next(csv.reader([line], delimiter=columns[0]))[0] if columns else line
            seeds.add(cell, path.parent)
        except (ValueError, csv.Error) as error:
            title = first and not re.search(r"[/@]|\w[.:]\w", line)
            if not title or "./" in str(error):
                raise ConfigError(f"{path}, line {number}: {error}") from None
            columns = re.search("[,;]", line)  # A spreadsheet's header; its first column counts.
        first = False
    if not seeds.urls:
        raise ConfigError(f"{path} names no seed; write one URL on each line")
    return seeds
