"""A file of seeds: one on each line, or a column of a spreadsheet's export."""

import csv
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

from spider_base.config.seeds import Seeds
from spider_base.errors import ConfigError
from spider_base.text import read_lines

_SAMPLE = 200  # Lines that tell whether it is a table.
_MOST_TITLES = 10
_URL = re.compile(r"(?i)\s*https?://\S")
_SEED = re.compile(r"\s*(\S+:\S*@)?([\w-]+\.)+[^\W\d_]{2,}(:\d+)?(/\S*)?\s*$|\s*\.{0,2}/\w")
_HEADING = re.compile(
    r"(?i)\W*((page |full )?url|address|link|网址|链接"
    r"|(?P<site>site|website|homepage|domain))s?\W*$"
)
_OF_A_PAGE = re.compile("(?i)target|landing|page|start|seed|destination")
_SEVERAL = "several columns hold URLs; give the seeds' the heading URL"
# A row may also start with "#", "#7" or one of a spreadsheet's errors.
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)\D")
_TAG = re.compile(r"#\w")
_TAG_OR_COMMENT = "is this row a comment? If so, put a space after its #. If not, take the # out"
Row = tuple[int, list[str]]  # Its line's number, and its cells.


def read_seeds(path: Path) -> Seeds:
    """It may begin with titles, and folders are relative to the file."""
    lines = [line.replace("\u200b", "") for line in read_lines(path)]
    seeds, number, titles = Seeds(), 1, 0
    try:
        for number, text in _column(lines, path.suffix.lower() == ".csv") or enumerate(lines, 1):  # noqa: B007
            text = text.strip()
            if not text.strip(',;"') or text.startswith(("#", ";")):
                continue
            try:
                seeds.add(text, path.parent)
            except ValueError:
                titles += 1
                if seeds.urls or not _is_title(text, titles):
                    raise
    except csv.Error as error:
        raise ConfigError(f"{path}, {error}") from None
    except ValueError as error:
        raise ConfigError(f"{path}, line {number}: {error}") from None
    if not seeds.urls:
        raise ConfigError(f"{path} names no seed; write one URL on each line")
    return seeds


def _is_title(text: str, number: int) -> bool:
    """Below the first, a single word is more likely a folder that is missing."""
    if number > _MOST_TITLES or re.search(r"[/@]|[a-z]\.[a-z]|:\d+$", text):
        return False
    return number == 1 or bool(re.search(r"[\s,;]", text) or _HEADING.match(text))


def _rows(lines: list[str], delimiter: str, column: int | None = None) -> Iterator[Row]:
    """Once the seeds' column is known, whatever could lose one in silence is an error."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    start = 0
    for cells in reader:
        if column is not None and any("\n" in cell for cell in cells):
            _check_quotes(lines[start : reader.line_num], delimiter, start + 1)
        start = reader.line_num
        is_comment = cells and _COMMENT.match(cells[0]) and not _HEADING.match(cells[0])
        if is_comment and column and _TAG.match(cells[0]) and _is_seed("".join(cells[column:][:1])):
            raise csv.Error(f"line {start}: {_TAG_OR_COMMENT}")
        if any(map(str.strip, cells)) and not is_comment:
            yield start, cells


def _check_quotes(lines: list[str], delimiter: str, number: int) -> None:
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise csv.Error(f"line {number}: a cell opens a quote that it does not close") from None


def _column(lines: list[str], is_csv: bool) -> Iterator[tuple[int, str]] | None:
    """The cells that hold the seeds, if the lines are a table."""
    named = re.fullmatch(r'(?i)"?sep=(.)"?', lines[0].strip("\r\n"))
    for delimiter in named[1] if named else "\t;,|":
        sample = list(islice(_rows(lines[:_SAMPLE], delimiter), bool(named), None))
        is_even = len(sample) > 1 and len({len(cells) for _, cells in sample}) == 1
        is_table = bool(named) or (is_csv and is_even and len(sample[0][1]) > 1)
        if found := _by_heading(sample) or _by_content(sample, is_table=is_table):
            (start, column), rows = found, _rows(lines, delimiter, found[1])
            return ((n, cells[column]) for n, cells in rows if n > start and cells[column:])
    return None


def _by_heading(sample: list[Row]) -> tuple[int, int] | None:
    """The header's line, and the one column of seeds that has a heading such as URL."""
    for number, header in takewhile(lambda row: not any(map(_is_seed, row[1])), sample):
        cells = [(i, cell) for n, cells in sample if n > number for i, cell in enumerate(cells)]
        titled = {place for place, title in enumerate(header) if _HEADING.match(title)}
        places = {place for place, cell in cells if place in titled and _is_seed(cell)}
        places = {place for place in places if not _names_site(header[place])} or places
        if len(places) == 1 < len(header):
            urls = {place for place, cell in cells if place < len(header) and _URL.match(cell)}
            pages = [place for place in urls - places if _OF_A_PAGE.search(header[place])]
            if pages and _names_site(header[min(places)]):
                raise ValueError(_SEVERAL)
            return number, min(places)
    return None


def _names_site(title: str) -> bool:
    return bool((match := _HEADING.match(title)) and match["site"])


def _is_seed(cell: str) -> bool:
    return bool(_URL.match(cell) or _SEED.match(cell))


def _by_content(sample: list[Row], *, is_table: bool) -> tuple[int, int] | None:
    for is_seed in (_URL.match, _SEED.match):
        if rows := [(n, cells) for n, cells in sample if any(map(is_seed, cells))]:
            places = {i for _, cells in rows for i, cell in enumerate(cells) if is_seed(cell)}
            start, header = next(((n, c) for n, c in reversed(sample) if n < rows[0][0]), (0, []))
            # Without a header, a comma after a URL is taken for a part of it.
            is_table = is_table or len(header) == len(rows[0][1]) > 1
            if not is_table and (0 in places or len(rows[0][1]) == 1):
                return None
            return start, _choose(places, header)
    return None


def _choose(places: set[int], header: list[str]) -> int:
    titled = [place for place, title in enumerate(header) if _HEADING.match(title)]
    titled = [place for place in titled if place in places or place == 0]
    if len(titled) == 1 or 0 in places or len(places) == 1:
        return titled[0] if len(titled) == 1 else min(places)
    raise ValueError(_SEVERAL)
