"""Text on its way in from people's files, and on its way out to terminals and spreadsheets."""

import json
import os
import re
import sys
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

from charset_normalizer import from_bytes

from spider_base.errors import ConfigError

STANDARD_INPUT = Path("-")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "big5"]
_ENCODINGS += ["cp1250", "cp1251", "cp1252", "cp932", "cp949"]
_AS_LIKELY = 0.05  # By the library's measure of how odd a text looks.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def read_lines(path: Path) -> list[str]:
    """The lines of a file that a person saved.

    Where two encodings fit about as well and read a line differently, its letters are U+FFFD.
    """
    try:
        data = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise ConfigError(f"{path} is a workbook or a document; save it as CSV or text")
    matches = list(from_bytes(data, cp_isolation=_ENCODINGS, threshold=100))
    sure = [each for each in matches if "utf_8" in each.could_be_from_charset and b"\0" not in data]
    likely = sure or [each for each in matches if each.chaos <= matches[0].chaos + _AS_LIKELY]
    if not likely:
        raise ConfigError(f"{path} is in no encoding that can be told; save it as UTF-8")
    texts = (re.split("\r*\n|\r", str(m).replace("\ufeff", "").rstrip("\x1a")) for m in likely)
    return [
        line if set(others) <= {line} else re.sub("[^\0-\x7f]", "\ufffd", line)
        for line, *others in zip_longest(*texts, fillvalue="")
    ]


def sure_of(text: str) -> str:
    """A value from `read_lines`. Raises ValueError if it depends on a guess."""
    if "\ufffd" in text:
        raise ValueError(
            "the file's encoding is in doubt, and this depends on it; save it as UTF-8"
        )
    return text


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


def checksum(text: str) -> int:
    """Too short to give a secret away."""
    return zlib.crc32(text.encode(errors="replace")) & 0xFFFF


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def describe(error: BaseException) -> str:
    return printable(f"{type(error).__name__}: {error}")[:300]


def near(path: Path) -> Path:
    """From the current folder, if it is in there."""
    return Path(str(path).removeprefix(os.path.join(os.getcwd(), "")))
