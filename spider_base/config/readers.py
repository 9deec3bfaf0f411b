"""The kinds of value that a setting can have. Each reads text, or raises ValueError with why."""

import configparser
import difflib
import math
import os
import re
import shutil
from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path

from spider_base.urls import host_of, resolve, without_password

SWITCH_WORDS = configparser.ConfigParser.BOOLEAN_STATES
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "b": 1} | {
    letter + end: 1024**power for power, letter in enumerate("kmgt", 1) for end in ("", "b", "ib")
}


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The one that is spelt nearly so, or else the only one that has this word in it."""
    choices = list(choices)
    holders = [each for each in choices if word in re.split("[-_]", each)]
    nearest = difflib.get_close_matches(word, choices, 1, cutoff=0.75)
    if not nearest and len(holders) == 1:
        nearest = holders
    return f"; did you mean {nearest[0]}?" if nearest else ""


def line(text: str) -> str:
    if re.search("[\0-\x08\n-\x1f\x7f]", text):
        raise ValueError("takes one line of text; is the next line indented by mistake?")
    return text


def lines(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.splitlines() if item.strip())


def words(text: str) -> tuple[str, ...]:
    return tuple(word for word in re.split(r"[\s,]+", text) if word.strip("-"))


def url_parts(text: str) -> tuple[str, ...]:
    for item in lines(text):
        if item[:3].lower() == "re:":
            if pattern(item[3:].strip()).search(""):
                raise ValueError(f"{item!r} would match every URL")
        elif re.search(r"\*|\\|^\^|\$$|,\s|\s/|^-\s", item):
            raise ValueError(
                f"{item!r}: each line is plain text to look for, such as .pdf or /tag/, "
                "or re: and a regular expression"
            )
    return lines(text)


def parameters(text: str) -> tuple[str, ...]:
    """Names from a query, in lower case. `?sort=` is taken for `sort`."""
    names = [item.removesuffix("=") for item in re.split(r"[\s,?&]+", text.lower()) if item]
    for name in names:
        if not name or re.search("[=/]", name):
            raise ValueError(f"{name!r} is not a parameter's name, such as sort or filter_*")
    return tuple(names)


def hosts(text: str) -> tuple[str, ...]:
    """Host names as URLs spell them. A whole URL stands for its host."""
    urls = {
        item: resolve(item if "://" in item else f"https://{item}")
        for item in re.split(r"[\s,]+", text)
        if item
    }
    for item, url in urls.items():
        if url is None or "*" in item:
            raise ValueError(f"{without_password(item)!r} is not a host name, such as nas.local")
    return tuple(host_of(url) for url in urls.values() if url)


def address(text: str) -> str:
    """A URL, which is https if it does not say. The word found stands for itself."""
    if text.lower() == "found":
        return "found"
    url = resolve(line(text) if "://" in text else f"https://{text}")
    if url is None or text.startswith(("/", ".")):
        raise ValueError("not a whole address, such as https://example.com/docs/")
    return url


def whole(least: int, most: int = 10**12) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch(r"[+-]?\d{1,15}(\.0)?", line(text)):
            raise ValueError(f"{text!r} is not a whole number")
        number = int(float(text))
        if not least <= number <= most:
            raise ValueError(f"must be {least} or more" if number < least else f"at most {most}")
        return number

    return read


def _measure(text: str, units: dict[str, float] | dict[str, int], example: str) -> float:
    match = re.fullmatch(r"([\d.]+(?:e-?\d+)?)\s*([a-z]*)", line(text).lower())
    try:
        number = float(match[1]) * units[match[2]] if match else math.inf
    except (KeyError, ValueError):
        number = math.inf
    if number > 1e15:
        raise ValueError(f"{text!r} is not {example}")
    return number


def seconds(text: str) -> float:
    number = _measure(text, _SECONDS, "a time such as 0.5, 30, 10m or 2h")
    if number > 1e8:
        raise ValueError("at most 100,000,000 seconds")
    return number


def size(text: str) -> int:
    return int(_measure(text, _BYTES, "a size such as 500KB, 20MB or 2GB"))


def above_zero(read: Callable[[str], float]) -> Callable[[str], float]:
    def checked(text: str) -> float:
        if (number := read(text)) <= 0:
            raise ValueError("must be more than 0")
        return number

    return checked


def or_else(word: str, read: Callable[[str], object]) -> Callable[[str], object]:
    """`word` stands for no value."""
    return lambda text: None if text.lower() == word else read(text)


def switch(text: str) -> bool:
    if text.lower() not in SWITCH_WORDS:
        raise ValueError(f"{text!r} is neither yes nor no")
    return SWITCH_WORDS[text.lower()]


def one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if line(text).lower() not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return text.lower()

    return read


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(line(text))
    except (re.error, OverflowError, RecursionError) as error:
        hint = r"; for files that end in .html, write \.html$" if text.startswith("*") else ""
        raise ValueError(f"not a regular expression ({error}){hint}") from None


def path(text: str) -> Path:
    if re.match(r"(?i)https?://", text):
        raise ValueError("takes a path, not a URL")
    try:
        return Path(line(text).replace("{date}", date.today().isoformat())).expanduser()
    except RuntimeError:
        raise ValueError(f"{text!r} names an unknown user's home") from None


def program(text: str) -> Path:
    """A bare name is looked for on the PATH."""
    return Path((os.sep not in text and shutil.which(line(text))) or path(text))


def stores(text: str) -> tuple[str, ...]:
    names: list[str] = []
    for item in lines(text):
        names += [item] if "://" in item else item.lower().replace(",", " ").split()
    for name in names:
        if name not in ("files", "warc", "markdown", "none") and not re.match(r"[\w+]+://", name):
            shown = without_password(name).rpartition("@")[2]
            raise ValueError(f"{shown!r} is not files, warc, markdown, none or a database URL")
    return tuple(dict.fromkeys(name for name in names if name != "none"))


def redis_url(text: str) -> str:
    if not line(text).startswith(("redis://", "rediss://")):
        raise ValueError("must be local, or a redis:// or rediss:// URL")
    return text
