"""A file of seeds: one on each line, or a column of a spreadsheet's export."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from spider_base.config.seeds import Seeds
from spider_base.errors import ConfigError
from spider_base.text import read_lines

_SAMPLE = 200  # Lines that tell whether it is a table.
_MOST_TITLES = 10
_URL = re.compile(r"(?i)\s*https?://\S")
_SEED = re.compile(r"\s*(\S+@)?([\w-]+\.)+[^\W\d_]{2,}(:\d+)?(/\S*)?\s*$|\s*\.{0,2}/\w")
_HEADING = re.compile(
    r"(?i)\W*((page |full )?url|address|link|site|website|domain|网址|链接)s?\W*$"
)
Row = tuple[int, list[str]]  # Its line's number, and its cells.


def read_seeds(path: Path) -> Seeds:
    """It may begin with titles, and folders are relative to the file."""
    lines = [line.replace("\u200b", "") for line in read_lines(path)]
    seeds, number, titles = Seeds(), 1, 0
    try:
        for number, text in _column(lines) or enumerate(lines, 1):  # noqa: B007
            text = text.strip()
            if not text.strip(',;"') or text.startswith(("#", ";")):
                continue
            try:
                seeds.add(text, path.parent)
            except ValueError:
                titles += 1
                if seeds.urls or not _is_title(text, titles):
                    raise
    except (ValueError, csv.Error) as error:
        raise ConfigError(f"{path}, line {number}: {error}") from None
    if not seeds.urls:
        raise ConfigError(f"{path} names no seed; write one URL on each line")
    return seeds


def _is_title(text: str, number: int) -> bool:
    """Below the first, a single word is more likely a folder that is missing."""
    if number > _MOST_TITLES or re.search(r"[/@]|[a-z]\.[a-z]|:\d+$", text):
        return False
    return number == 1 or bool(re.search(r"[\s,;]", text) or _HEADING.match(text))


def _rows(lines: list[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(map(str.strip, cells)) and not re.match(
            r"#\D", cells[0]
        ):  # A row may be "#" or "#7".
            yield reader.line_num, cells


def _column(lines: list[str]) -> Iterator[tuple[int, str]] | None:
    """The cells that hold the seeds, if the lines are a table."""
    named = re.fullmatch(r'(?i)"?sep=(.)"?', lines[0].strip("\r\n"))
    for delimiter in named[1] if named else "\t;,|":
        sample = list(islice(_rows(lines[:_SAMPLE], delimiter), bool(named), None))
        for is_seed in (_URL.match, _SEED.match):
            rows = [(n, cells) for n, cells in sample if any(map(is_seed, cells))]
            places = Counter(
                i for _, cells in rows for i, cell in enumerate(cells) if is_seed(cell)
            )
            if not rows:
                continue
            start, header = next(((n, c) for n, c in reversed(sample) if n < rows[0][0]), (0, []))
            # Without a header, a comma after a URL is taken for a part of it.
            is_table = named or len(header) == len(rows[0][1]) > 1
            if not is_table and (0 in places or len(rows[0][1]) == 1):
                break
            column = _choose(places, header)
            found = _rows(lines, delimiter)
            return ((n, cells[column]) for n, cells in found if n > start and cells[column:])
    return None


def _choose(places: Counter[int], header: list[str]) -> int:
    titled = [place for place, title in enumerate(header) if _HEADING.match(title)]
    titled = [place for place in titled if place in places or place == 0]
    if len(titled) == 1 or 0 in places or len(places) == 1:
        return titled[0] if len(titled) == 1 else min(places)
    raise ValueError("several columns hold URLs; put the seeds' first, or give it the heading URL")
