"""Text on its way in from people's files, and on its way out to terminals and spreadsheets."""

import json
import re
from pathlib import Path

from charset_normalizer import from_bytes

from spider_base.errors import ConfigError

# A conf has too few words to tell all of the world's encodings apart; these are the likely ones.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "big5", "cp932"]
_ENCODINGS += ["cp949", "cp1252", "cp1251", "ascii"]
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def read_lines(path: Path) -> list[str]:
    """The lines of a file that a person saved, in whichever encoding."""
    try:
        match = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1).best()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if match is None:
        raise ConfigError(f"{path} is not a text file; save it as UTF-8")
    return re.split("\r*\n|\r", str(match).replace("\ufeff", "").rstrip("\x1a"))


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text.replace("\n", " "))


def spreadsheet_cell(text: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def json_line(value: object) -> str:
    """One line for every reader, also those that split lines at Unicode's other breaks."""
    line = _to_json(value)
    if not line.isascii():
        line = _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", line)
    return line + "\n"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe(error: BaseException) -> str:
    return printable(f"{type(error).__name__}: {error}")[:300]
