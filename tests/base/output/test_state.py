import os
import random
import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from loopback import tree
from mini_spider import CrawlError
from spider_base.output.state import FORMAT, CrawlState


def make_newer(path):
    with closing(sqlite3.connect(path)) as state:
        state.execute(f"PRAGMA user_version = {FORMAT + 1}")


def overwrite_the_middle(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * (len(data) - 8192))


@pytest.mark.parametrize(
    ("harm", "advice"),
    [
        (make_newer, "Upgrade"),
        (overwrite_the_middle, "Move it away"),
        (lambda path: path.write_text("not a database " * 99), "Move it away"),
    ],
)
def test_a_newer_or_damaged_state_is_refused_and_nothing_is_touched(
    site, crawl, output, harm, advice
):
    s = site(tree(5))
    crawl(s.url)
    harm(output.path / "crawl.sqlite")
    before = output.files(""), len(s.visits)
    with pytest.raises(CrawlError, match=advice):
        crawl(s.url)
    assert (output.files(""), len(s.visits)) == before
    (output.path / "crawl.sqlite").unlink()
    assert (crawl(s.url).saved, output.bodies("history")) == (5, [])


def test_a_folder_in_use_is_refused(site, crawl, output):
    output.path.mkdir()
    with (
        closing(CrawlState(output.path / "crawl.sqlite", "check")),
        pytest.raises(CrawlError, match="in use"),
    ):
        crawl(site({}).url)


def test_a_state_of_format_1_resumes(tmp_path, crawl, output):
    """format_1.sql is a snapshot of the example site that max_pages = 2 cut short."""
    output.path.mkdir()
    with closing(sqlite3.connect(output.path / "crawl.sqlite")) as state:
        state.executescript(Path(__file__).with_name("format_1.sql").read_text("utf-8"))
    summary = crawl(Path(__file__).parents[3] / "examples/site")
    assert summary.outcomes == {"ok": 12, "broken": 1}
    assert "pages/site.localhost+http/index.html" not in output.files()  # Not fetched again.
    assert output.broken == [
        ("http://site.localhost/teas/white.html", "http://site.localhost/teas/green.html")
    ]


@pytest.mark.parametrize("finished", [True, False])
def test_a_flipped_bit_is_harmless_or_named_as_damage(crawl, output, finished):
    seed, dice = Path(__file__).parents[3] / "examples/site", random.Random(7)
    options = {"sections": {"extract": {"title": "h1"}}}
    crawl(seed, max_pages=None if finished else 2, **options)
    path = output.path / "crawl.sqlite"
    sound, outcomes = path.read_bytes(), Counter()
    places = [place for place, byte in enumerate(sound) if byte]
    for place in dice.sample(places, int(os.environ.get("FLIPS", 60))):
        path.write_bytes(
            sound[:place] + bytes([sound[place] ^ 1 << dice.randrange(8)]) + sound[place + 1 :]
        )
        try:
            outcomes[tuple(crawl(seed, **options).errors)] += 1
        except CrawlError as error:
            outcomes[
                "named" if re.search("Move it away|--fresh|Upgrade", str(error)) else error
            ] += 1
    assert outcomes.keys() == {(), "named"}
