import csv

from loopback import answer, links, moved
from spider_base.output import summary

HOSTILE = "=cmd() <img src=x onerror=alert(1)> \x1b[2J\u2028"


def test_text_from_pages_stays_text(site, command, output):
    label = HOSTILE.replace("<", "&lt;")
    s = site({"/": f"<a href='/a,b'>{label}</a>" + links("/t"), "/t": answer(kind="a/\x85\x1b")})
    _, printed = command(s.url)
    assert "onerror" in printed
    assert "\x1b" not in printed
    assert "<img" not in (output.path / "report.html").read_text("utf-8")
    assert list(csv.reader(output.lines("broken_links.csv")))[1][4].startswith("'=cmd()")
    assert output.broken == [(s.url + "a,b", s.url)]
    assert len(output.records) == 3
    assert f"broken {s.url}a,b: 404 Not Found" in (output.path / "spider.log").read_text("utf-8")


def test_a_dead_link_on_every_page_hides_no_other(site, command):
    s = site({"/": links(*range(1100), "/z"), "/a": answer(status=404), "/z": answer(status=404)})
    s.routes["*"] = links("/a")
    printed = command(s.url, "--offline-copy", "no")[1]
    assert "and on 1,095 more pages" in printed
    assert f"{s.url}z  404 Not Found" in printed


def test_the_report_searches_sorts_and_names_the_full_file(
    site, crawl, output, browser, monkeypatch
):
    monkeypatch.setattr(summary, "MAX_ROWS", 11)
    s = site({"/": links(*range(12), "/old", "http://b.test/"), "/old": moved("/")})
    crawl(s.url)
    page, events = browser.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    page.on("pageerror", lambda error: events.append(error))
    page.goto(url := (output.path / "report.html").as_uri())
    titles = [title.split()[0] for title in page.locator("h2").all_inner_texts()]
    assert titles == ["Status", "Depth", "Response", "Broken", "Redirects", "Slowest", "Skipped"]
    broken = page.locator("section").first
    assert "11 are shown; all are in broken_links.csv" in broken.inner_text()
    for _ in range(2):
        broken.get_by_role("button", name="URL").click()
    assert broken.locator("td").first.inner_text() == s.url + "11"
    broken.get_by_role("searchbox").fill("TO 7")
    assert broken.locator("tbody tr:visible").count() == 1
    broken.get_by_label("Group by source page").check()
    assert broken.locator("tbody tr").first.inner_text().split() == [s.url, "1"]
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    page.close()
    assert (len(colours), events) == (2, [url])
