import csv
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from loopback import answer, links, moved, tree, wait_for
from mini_spider import ConfigError, Spider

ROOT = Path(__file__).parents[2]
CARDS = """<base href=/shop/><table>
<tr class=card id=1><td> <b>Sen<u>cha</u></b><a href="p#x">more</a><i>green</i><i>Japan</i>
<tr class=card id=2><td><b>=Assam</b><s>4.50</s><img src=//cdn.test/a.png></table>"""
TITLES = {"extract:titles": {"title": "h1"}}


def records(output, name="titles"):
    return list(map(json.loads, output.lines(f"items/{name}.jsonl")))


def sheet(output, name):
    with (output.path / f"items/{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(("each", "name"), [(".card", "b"), ("//tr", "//b"), ("tr:has(b)", "b")])
def test_a_record_for_each_card(site, crawl, output, each, name):
    s = site({"/": CARDS, "*": "no cards"})
    fields = {"name": name, "id": "::attr(id)", "sale": "s", "link": "a::attr(href)", "tags[]": "i"}
    crawl(s.url, external="none", sections={"extract:teas": {"Each": each} | fields})
    assert [list(record.values()) for record in records(output, "teas")] == [
        [s.url, "Sencha", "1", None, s.url + "shop/p#x", ["green", "Japan"]],
        [s.url, "=Assam", "2", "4.50", None, []],
    ]
    assert sheet(output, "teas")[::2] == [
        ["url", "name", "id", "sale", "link", "tags"],
        [s.url, "'=Assam", "2", "4.50", "", ""],
    ]


@pytest.mark.parametrize(
    "text", ["b", "td", "td::text", "tr::attr(id)", "img::attr(src)", "i, s", "table", "body", "p"]
)
def test_cutting_matches_out_gives_what_the_tree_gives(site, crawl, output, text):
    s = site({"/": CARDS + "<h1>x"})
    keys = {"first": text, "all[]": text, "title": "h1"}
    sections = {"extract:quick": keys, "extract:tree": keys | {"title": "//h1"}}
    crawl(s.url, max_depth=0, external="none", sections=sections)
    assert records(output, "quick") == records(output, "tree") != []


def test_a_selector_that_never_matches_is_named(site, command):
    Path("a.conf").write_text(
        "[spider]\n[extract:a]\nx = h1\ny = .typo\n[extract:b]\neach = .no\nx = p"
    )
    printed = command(site(tree(3)).url, "-c", "a.conf", "--quiet")[1]
    assert [line.strip() for line in printed.splitlines() if line[:1] == " "] == [
        "y  .typo",
        "each  .no",
    ]


@pytest.mark.parametrize(
    "section",
    [{"extract:../a": {"x": "p"}}, {"extract:a": {"each": "p"}}, {"extract:a": {"url": "p"}}],
)
def test_bad_sections_are_conf_errors(spider, section):
    with pytest.raises(ConfigError, match=r"\[extract:"):
        spider("a.test", sections=section)


def test_xml_is_read_as_xml(site, spider):
    feed = """<feed xmlns="urn:a" xmlns:dc="urn:dc"><entry><link>a&b</link><pubDate>now</pubDate>
    <dc:creator><![CDATA[<Ann>]]></dc:creator></entry></feed>"""
    [page] = spider(site({"/": answer(feed, kind="application/atom+xml")}).url).pages()
    texts = "//entry/link", "//pubDate", "entry pubDate", "//dc:creator", "dc|creator"
    assert [page.first(text) for text in texts] == ["a&b", "now", "now", "<Ann>", "<Ann>"]


def test_records_are_written_as_found_and_once_through_a_kill(site, launch, command, output):
    s = site(tree(300, wait=0.01))
    Path("a.conf").write_text("[spider]\n[extract:titles]\ntitle = h1")
    process, path = launch(s.url, "-c", "a.conf"), output.path / "items/titles.jsonl"
    wait_for(lambda: path.exists() and path.read_text().count("\n") > 100)
    process.kill()
    process.wait()
    for options, count in ((["--max-pages", 20], None), ([], 299), (["--max-pages", 5], 299)):
        assert command(s.url, "-c", "a.conf", *options)[0] == 0
        titles = [record["title"] for record in records(output)]
        assert len(titles) == len(set(titles)) == len(sheet(output, "titles")) - 1
        assert count in (None, len(titles))


@pytest.mark.parametrize("stores", ["files", "none"])
def test_a_refresh_keeps_a_failed_pages_records_and_drops_a_gone_ones(site, crawl, output, stores):
    s = site(tree(5))
    crawl(s.url, sections=TITLES, stores=stores)
    s.routes |= {"/2": answer(status=500), "/3": answer(status=404)}
    for limit in (None, None, 1):
        crawl(s.url, sections=TITLES, retries=0, stores=stores, max_pages=limit)
        assert sorted(record["title"][-1] for record in records(output)) == ["1", "2", "4"]


def test_a_field_is_inside_its_part_and_its_address_is_as_a_browser_sends_it(site, crawl, output):
    page = "<div class=card id=c>out<div>in</div><a href='?q=中#x'></a></div>".encode("gbk")
    s = site({"/": answer(page, kind="text/html; charset=gbk")})
    keys = {"each": ".card", "inner": "div", "link": "a::attr(href)", "id": "div::attr(id)"}
    crawl(s.url, sections={"extract:titles": keys})
    assert list(records(output)[0].values())[1:] == ["in", s.url + "?q=%D6%D0#x", "c"]


def test_workers_of_a_shared_crawl_write_each_record_once(site, launch, output, redis_server):
    s = site(tree(120, wait=0.02))
    Path("a.conf").write_text(f"[spider]\nurl_table = {redis_server.url}\n[extract:titles]\nt = h1")
    workers = [launch(s.url, "-c", "a.conf") for _ in range(2)]
    assert [worker.wait(60) for worker in workers] == [0, 0]
    assert sorted(record["t"] for record in records(output)) == sorted(
        f"page {n}" for n in range(1, 120)
    )


def test_the_sheet_has_every_column_and_no_formula(site, spider, output):
    for page in spider(site({"/": "x"}).url).pages():
        page.emit({"a": -1, "=b": "\t=1", "c": "two\nlines; =x"})
        page.emit({"d": {"e": [1]}, "a": 0})
    assert sheet(output, "records") == [
        ["a", "'=b", "c", "d"],
        ["-1", "'\t=1", "two\nlines; =x", ""],
        ["0", "", "", '{"e": [1]}'],
    ]


def test_records_without_an_output_folder_are_an_error(site):
    crawler = Spider(site({"/": "x"}).url)
    crawler.on_page(lambda page: page.emit({"a": 1}))
    assert "output_directory" in crawler.run().errors[0]


def test_seeds_come_in_and_pages_go_out_through_pipes(site, launch, output):
    s = site(tree(5) | {"/4": links("http://b.test/")})
    process = launch("-", "--format", "jsonl", stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    printed = process.communicate(s.url)[0]
    assert sorted(printed.splitlines()) == sorted(output.lines("pages.jsonl"))


def test_a_reader_that_has_had_enough_ends_the_run_quietly(site, launch, command, output):
    s = site(tree(200, wait=0.02))
    Path("a.conf").write_text("[spider]\n[extract:titles]\ntitle = h1")
    process = launch(s.url, "-c", "a.conf", "--format=jsonl", "-q", stderr=subprocess.PIPE)
    assert json.loads(process.stdout.readline())["title"] == "page 1"
    process.stdout.close()
    assert (process.wait(20), process.stderr.read()) == (141, "")
    assert len(s.asked) < 100
    assert "Resuming" in command(s.url, "-c", "a.conf")[1]
    assert len(records(output)) == 199


def test_the_catalogue_example(site, output):
    def listing(visit):
        start = int(parse_qs(visit.data.decode()).get("cursor", [0])[0])
        card = "<div class=card><a href=/product/{0}>Tea</a><span class=price>{0}.50</span></div>"
        more = f"<button class=more data-cursor={start + 2}>" * (start < 4)
        return "".join(map(card.format, (start, start + 1))) + more + links("/about")

    s = site({"/list": listing, "*": lambda visit: f"<h1>Tea {visit.target[9:]}</h1>"})
    example = [sys.executable, ROOT / "examples/catalogue.py", s.url + "list"]
    subprocess.run(example, check=True, env={"PYTHONPATH": str(ROOT)})
    output.path = Path("shop")
    rows = [[f"Tea {n}", f"{s.url}product/{n}", f"{n}.50"] for n in range(6)]
    assert sheet(output, "products") == [["name", "url", "price"], *rows]


def test_without_a_store_the_pages_behind_a_failed_list_keep_their_records(site, crawl, output):
    s = site({"/": links("/list"), "/list": links("/a"), "/a": "<h1>A</h1>"})
    crawl(s.url, sections=TITLES, stores="none")
    s.routes["/list"] = answer(status=500)
    crawl(s.url, sections=TITLES, stores="none", retries=0)
    assert [record["title"] for record in records(output)] == ["A"]


SHOP = {"/": links("/list"), "/list": links("/a", "/b"), "/a": "<h1>A</h1>", "/b": "<h1>B</h1>"}


@pytest.mark.parametrize("stores", ["files", "none"])
@pytest.mark.parametrize("target", ["/list", "/a"])
@pytest.mark.parametrize("trouble", [moved("/later", 302), answer(status=401)])
def test_passing_trouble_takes_no_record(site, crawl, output, stores, target, trouble):
    s = site(SHOP | {"/later": "Back soon"})
    for _ in range(3):
        crawl(s.url, stores=stores, sections=TITLES | {"extract": {"title": "h1"}})
        assert [record["title"] for record in records(output)] == ["A", "B"]
        assert sum('title": ["' in line for line in output.lines("items.jsonl")) == 2
        s.routes[target] = trouble


def test_a_dropped_record_does_not_come_back_on_a_bad_day(site, crawl, output):
    s = site(dict(SHOP))
    for change in ({}, {"/list": links("/a")}, {"/a": answer(status=500)}):
        s.routes |= change
        crawl(s.url, stores="none", retries=0, sections=TITLES)
    assert [record["title"] for record in records(output)] == ["A"]


def test_a_plain_refresh_leaves_a_scripts_records_alone(site, spider, crawl, output):
    s = site(dict(SHOP))
    for page in spider(s.url).pages():
        page.emit({"url": page.url}, "all")
    s.routes["/a"] = answer(status=500)
    crawl(s.url, retries=0)
    assert len(records(output, "all")) == 4


@pytest.mark.parametrize("each", [".card", "div:has(h2)"])
def test_templates_give_no_records_and_a_space_takes_all_text(site, crawl, output, each):
    card = "<div class=card><h2><b>{}</b> lamp</h2></div>"
    s = site({"/": f"<template>{card}</template>" + card.format("Big")})
    fields = {"all[]": "h2 ::text", "own[]": "h2::text"}
    crawl(s.url, sections={"extract:a": {"each": each} | fields, "extract:b": fields})
    wanted = [{"url": s.url, "all": ["Big", "lamp"], "own": ["lamp"]}]
    assert records(output, "a") == records(output, "b") == wanted


def test_without_a_template_a_space_takes_all_text_too(site, crawl, output):
    crawl(site({"/": "<h2><b>Big</b> lamp"}).url, sections={"extract:a": {"all[]": "h2 ::text"}})
    assert records(output, "a")[0]["all"] == ["Big", "lamp"]


def test_a_record_that_comes_too_late_is_an_error(site, spider):
    [page] = list(spider(site({"/": "<h1>Tea"}).url).pages())
    with pytest.raises(RuntimeError, match=r"too late for emit\(\)"):
        page.emit({"name": page.first("h1")})


def test_the_summary_tells_when_there_are_fewer_records_than_before(site, crawl):
    s = site({"*": "<h1>Title</h1>" + links("/a", "/b")})
    crawl(s.url, sections=TITLES)
    remarks = crawl(s.url + "a", max_depth=0, sections=TITLES).remarks
    assert any("(1, down from 3)" in each for each in remarks)


def test_a_hook_that_yields_its_records_is_refused(spider):
    def parse(page):
        yield {"url": page.url}

    with pytest.raises(TypeError, match="emit"):
        spider("http://127.0.0.1/").on_page(parse)
