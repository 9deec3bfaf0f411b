"""Text on its way in from people's files, and on its way out to terminals and spreadsheets."""

import json
import locale
import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from charset_normalizer import from_bytes

from spider_base.errors import ConfigError

STANDARD_INPUT = Path("-")
_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_LEGACY = ["gb18030", "cp1252", "big5", "cp932", "cp949", "cp1251"]
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def read_lines(path: Path) -> list[str]:
    """The lines of a file that a person saved, in whichever encoding."""
    try:
        data = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    # A word or two fits nearly any encoding, so those get this system's own, or the likeliest.
    wordy, own = len(data.translate(None, bytes(range(128)))) > 40, locale.getencoding()
    legacy = _LEGACY if wordy else [own] if own.startswith("cp") else _LEGACY[:2]
    is_utf8 = b"\0" not in data and data.decode(errors="ignore").encode() == data
    choices = ["utf_8"] if is_utf8 else _UNICODE + legacy  # An odd text is no less UTF-8.
    match = from_bytes(data, cp_isolation=choices, threshold=100).best()
    if match is None:
        raise ConfigError(f"{path} is in no encoding that can be told; save it as UTF-8")
    return re.split("\r*\n|\r", str(match).replace("\ufeff", "").rstrip("\x1a"))


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text.replace("\n", " "))


def csv_cell(text: str) -> str:
    """For text of one line. The csv module takes five times as long over URLs."""
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


@lru_cache(maxsize=1024)
def spreadsheet_cell(value: object) -> str:
    """A CSV cell that no spreadsheet takes for a formula."""
    return csv_cell(no_formula(printable(str(value or ""))))


def no_formula(text: str) -> str:
    return (
        "'" + text
        if text.lstrip().startswith(("=", "+", "-", "@", "＝", "＋", "－", "＠"))
        else text
    )


def json_line(value: object) -> str:
    """One line for every reader, also those that split lines at Unicode's other breaks."""
    line = _to_json(value)
    if not line.isascii():
        line = _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", line)
    return line + "\n"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def describe(error: BaseException) -> str:
    return printable(f"{type(error).__name__}: {error}")[:300]


def near(path: Path) -> Path:
    """From the current folder, if it is in there."""
    return path.relative_to(here) if path.is_relative_to(here := Path.cwd()) else path
