import re

import pytest
import requests

from loopback import answer, links, moved, text


@pytest.fixture
def serve(launch):
    return lambda: re.search(
        r"at (http://[\d.:]+)", launch("--serve", "--port", 0).stdout.readline()
    )[1]


def test_a_snapshot_answers_at_its_own_paths(site, crawl, serve):
    routes = {"/Doc?v=2": answer("0123456789", kind="text/x-note"), "/old": moved("/Doc?v=2", 301)}
    s = site(routes | {"/a/": links(*routes, "/gone"), "/gone": "soon"})
    crawl(s.url + "a/")
    del s.routes["/gone"]
    crawl(s.url + "a/")
    crawl(s.url + "a/", job="check")
    here = serve()
    note = requests.get(here + "/old")
    assert (note.url, note.headers["Content-Type"]) == (here + "/Doc?v=2", "text/x-note")
    assert requests.get(here + "/Doc?t=1", headers={"Range": "bytes=2-4"}).text == "234"
    assert requests.get(here).url == here + "/a/"
    assert [requests.get(here + p).status_code for p in ("/gone", "/%2e%2e/spider.log")] == [
        404
    ] * 2
    assert requests.get(here + "/a/", headers={"Host": "evil.test"}).status_code == 421


def test_pages_work_in_a_browser_and_cannot_reach_the_live_site(site, crawl, serve, browser):
    cdn, live = site({}), site({"*": "live"})
    cdn.routes["/m.js"] = answer("export {word} from '/w.js'", kind="text/javascript")
    cdn.routes["/w.js"] = answer("export const word = 'tea'", kind="text/javascript")
    s = site({"/data": text("cup")})
    s.routes["/"] = f"""<p>Text <a href=/data>data</a><script type=module>
        import {{word}} from "{cdn.url}m.js";
        await fetch("{live.url}", {{mode: "no-cors"}}).catch(error => 0);
        document.title = word + await (await fetch("{s.url}data")).text()</script>"""
    crawl(s.url, render="never")
    before, page = len(s.visits) + len(cdn.visits), browser.new_page()
    page.goto(serve())
    page.wait_for_function("document.title == 'teacup'")
    page.close()
    assert (len(s.visits) + len(cdn.visits), live.visits) == (before, [])


@pytest.mark.parametrize("folder", [[], ["mistyped"], ["./sub/folder.1"]])
def test_a_folder_without_a_snapshot_is_refused(command, folder):
    status, printed = command("--serve", *folder)
    assert status == 2 and f"{''.join(folder)[2:]} holds no snapshot" in printed


def test_a_file_answers_for_another_time_but_not_for_another_choice(site, crawl, serve):
    s = site({"/": links("/dl?id=1&t=1700000000"), "*": text("one")})
    crawl(s.url)
    here = serve()
    queries = "id=1&t=1800000000", "id=2&t=1700000000"
    assert [requests.get(f"{here}/dl?{each}").status_code for each in queries] == [200, 404]


def test_an_xml_namespace_is_no_address(public, crawl, serve):
    page = '<svg xmlns="http://www.w3.org/2000/svg"></svg>'
    crawl(public({"index.html": page}), site_url="https://www.w3.org/", external="none")
    assert requests.get(serve()).text == page


def test_a_download_keeps_its_name(site, crawl, serve, browser):
    rule = "attachment; filename*=UTF-8''tea%202.zip"
    file = answer("zipped", kind="application/zip", Content_Disposition=rule)
    crawl(site({"/": links("/get?id=7"), "/get?id=7": file}).url)
    with browser.new_page() as page:
        page.goto(serve())
        with page.expect_download() as download:
            page.click("a")
        assert download.value.suggested_filename == "tea 2.zip"
