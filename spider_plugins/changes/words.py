"""Two editions' lines -> the passages that differ, with their words marked. All is bounded."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

MAX_PASSAGES = 30
_MOST_COMPARED = 400  # Lines or words for difflib, which can take cubic time.
_MOST_KEPT = 1500  # Words of one passage's edition.
_CONTEXT = 10
BREAK = "¶ "
# With the space that follows. In scripts without spaces, each character is a word.
_WORD = re.compile(r"[\u2e80-\u9fff\uff00-\uffef] ?|[^ \u2e80-\u9fff\uff00-\uffef]+ ?")

Passage = list[str]  # What stands before it, the old text, and the new.
Piece = tuple[str, str]  # "same", "del" or "ins", and its text.


def words_of(text: str) -> list[str]:
    return _WORD.findall(text + " ")


def passages(old: list[str], new: list[str]) -> list[Passage]:
    found = []
    for start, end, new_start, new_end in _line_by_line(old, new):
        before = words_of(old[start - 1])[-_CONTEXT:] if start else []
        was, now = (
            words_of(f" {BREAK}".join(lines)) for lines in (old[start:end], new[new_start:new_end])
        )
        skipped = max(0, _shared_start(was, now) - _MOST_KEPT // 2)
        texts = (words[skipped : skipped + _MOST_KEPT] for words in (was, now))
        found.append(["".join(words).strip() for words in (before, *texts)])
        if len(found) > MAX_PASSAGES:
            break
    return found


def marked(passage: Passage) -> list[Piece]:
    before, old, new = (words_of(text) if text else [] for text in passage)
    pieces: list[Piece] = []
    position = 0
    for start, end, new_start, new_end in _joined(_differences(old, new), old):
        pieces += [("same", _shortened(old[position:start], is_first=not pieces))]
        pieces += [("del", "".join(old[start:end])), ("ins", "".join(new[new_start:new_end]))]
        position = end
    rest = old[position:]
    pieces += [("same", "".join(rest[:_CONTEXT]) + "…" * (len(rest) > _CONTEXT))]
    if before and len(old) < _CONTEXT:  # A price or a table's cell says little by itself.
        pieces.insert(0, ("same", "".join(before) + BREAK))
    return [piece for piece in pieces if piece[1]]


def _shortened(words: list[str], *, is_first: bool) -> str:
    head = [] if is_first else words[:_CONTEXT]
    if len(words) <= len(head) + _CONTEXT:
        return "".join(words)
    return "".join([*head, "… ", *words[-_CONTEXT:]])


Span = tuple[int, int, int, int]  # Start and end in the old, and in the new.


def _line_by_line(old: list[str], new: list[str]) -> Iterator[Span]:
    """An edited line is a passage of its own, so a menu's is the same whatever follows it."""
    for start, end, new_start, new_end in _differences(old, new):
        while start < end and new_start < new_end and _is_edit(old[start], new[new_start]):
            yield start, start + 1, new_start, new_start + 1
            start, new_start = start + 1, new_start + 1
        last = []
        while start < end and new_start < new_end and _is_edit(old[end - 1], new[new_end - 1]):
            last.append((end - 1, end, new_end - 1, new_end))
            end, new_end = end - 1, new_end - 1
        if start < end or new_start < new_end:
            yield start, end, new_start, new_end
        yield from reversed(last)


def _is_edit(old: str, new: str) -> bool:
    was, now = words_of(old), words_of(new)
    kept = _shared_start(was, now) + _shared_start(was[::-1], now[::-1])
    return kept > min(len(was), len(now)) / 2


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (a, b) in pairs if a != b), min(len(old), len(new)))


def _differences(old: Sequence[str], new: Sequence[str]) -> Iterator[Span]:
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    was, now = old[head : len(old) - tail], new[head : len(new) - tail]
    spans: Iterable[Sequence[int]] = _roughly(was, now)
    if max(len(was), len(now)) <= _MOST_COMPARED:
        steps = SequenceMatcher(None, was, now, autojunk=False).get_opcodes()
        spans = (step[1:] for step in steps if step[0] != "equal")
    return ((head + a, head + b, head + c, head + d) for a, b, c, d in spans)


def _roughly(old: Sequence[str], new: Sequence[str]) -> Iterator[Span]:
    """In linear time. It skips what the other side lacks, or else one item of the longer."""
    in_old, in_new, i, j = set(old), set(new), 0, 0
    while i < len(old) or j < len(new):
        start, new_start = i, j
        while i < len(old) and old[i] not in in_new:
            i += 1
        while j < len(new) and new[j] not in in_old:
            j += 1
        if (i, j) == (start, new_start):
            is_same, lead = old[i : i + 1] == new[j : j + 1], len(old) - i - (len(new) - j)
            i, j = i + (is_same or lead >= 0), j + (is_same or lead <= 0)
            if is_same:
                continue
        yield start, i, new_start, j


def _joined(spans: Iterator[Span], old: list[str]) -> list[Span]:
    """A rewritten sentence shares a word or two by chance, and reads better as one edit."""
    joined: list[Span] = []
    for span in spans:
        if joined and span[0] - joined[-1][1] <= 2 and BREAK not in old[joined[-1][1] : span[0]]:
            joined[-1] = joined[-1][0], span[1], joined[-1][2], span[3]
        else:
            joined.append(span)
    return joined
