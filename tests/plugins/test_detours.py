import pytest

from loopback import answer, links, moved
from mini_spider import CrawlError

PAGES = {f"/{n}": f"<h1>Page {n}</h1>" for n in range(6)}
SITE = PAGES | {"/": "<h1>Home</h1>" + links(*PAGES)}
KEEP_ALL = {"stores": "files\nmarkdown", "sections": {"extract:titles": {"title": "h1"}}}


def kept(output):
    markdown = {name: text for name, text in output.files("markdown").items() if b"Page" in text}
    return (
        markdown,
        output.files("offline"),
        sum("Page" in r for r in output.lines("items/titles.jsonl")),
    )


@pytest.mark.parametrize("job", ["snapshot", "check", "warm"])
def test_a_seed_that_leads_to_a_login_fails_the_job(site, crawl, job):
    s = site({"/": moved("/login?next=/", 302), "*": "<input type=password>"})
    with pytest.raises(CrawlError, match=f"asks for a login at {s.url}login;"):
        crawl(s.url, job=job)


def test_a_seed_that_comes_back_from_a_login_is_fine(site, crawl):
    s = site(SITE | {"/start": moved("/sso?to=/", 302), "/sso?to=/": moved("/", 302)})
    assert crawl(s.url + "start").saved == len(SITE)


@pytest.mark.parametrize("status", [301, 302, 404])
def test_a_site_that_has_died_costs_no_copy_on_any_night(site, crawl, output, status):
    s, parking = site(dict(SITE)), site({"/": "<h1>For sale</h1>"})
    crawl(s.url, **KEEP_ALL)
    before = kept(output)
    s.routes = {"*": answer(status=404) if status == 404 else moved(parking.url, status)}
    for _ in range(2):
        with pytest.raises(CrawlError, match=r"no seed gave|7 saved pages now redirect"):
            crawl(s.url, **KEEP_ALL)
        assert kept(output) == before
    s.routes = dict(SITE)
    assert crawl(s.url, **KEEP_ALL).changes == {"unchanged": len(SITE)}


def test_fresh_accepts_that_all_pages_have_moved_to_one(site, crawl):
    s = site(dict(SITE))
    crawl(s.url)
    s.routes |= dict.fromkeys(PAGES, moved("/", 301))
    with pytest.raises(CrawlError, match="--fresh"):
        crawl(s.url)
    assert crawl(s.url, fresh=True).changes["moved"] == len(PAGES)


def test_pages_that_move_to_places_of_their_own_are_no_outage(site, crawl):
    s = site(dict(SITE))
    crawl(s.url)
    s.routes |= {path: moved(f"/view?id={path[1:]}", 301) for path in PAGES}
    s.routes |= {f"/view?id={path[1:]}": page for path, page in PAGES.items()}
    assert crawl(s.url).changes["moved"] == len(PAGES)


def test_the_summary_names_the_place_to_which_many_urls_redirect(site, crawl):
    s = site(SITE | {path: moved(f"/gate?from={path}", 302) for path in PAGES} | {"*": "Gate"})
    assert f"6 URLs gave no page, but redirect to {s.url}gate" in crawl(s.url).remarks


@pytest.mark.parametrize("job", ["snapshot", "check", "warm"])
@pytest.mark.parametrize("closed", [["/"], PAGES])
def test_a_site_that_redirects_to_its_maintenance_page_fails_the_job(site, crawl, job, closed):
    s = site(SITE | dict.fromkeys(closed, moved("/maintenance.html")) | {"*": "Back soon"})
    with pytest.raises(CrawlError, match="Try again later"):
        crawl(s.url, job=job)


def test_a_redirect_to_a_captcha_is_an_outage(site, crawl, output):
    s = site(dict(SITE))
    crawl(s.url, max_pages=1)
    s.routes = {"*": moved("/captcha?id=1")}
    with pytest.raises(CrawlError, match="still waiting"):
        crawl(s.url, max_wait="1s")
    s.routes = dict(SITE)
    crawl(s.url)
    assert len(output.files()) == len(SITE)


@pytest.mark.parametrize("status", [301, 302])
def test_pages_that_expire_to_a_list_are_no_outage(site, crawl, status):
    s = site(SITE | {"/": links("/list"), "/list": links(*PAGES)})
    crawl(s.url)
    s.routes |= dict.fromkeys(PAGES, moved("/list", status))
    assert crawl(s.url).status == 0


@pytest.mark.parametrize("name", ["/login", "/services/maintenance/"])
def test_a_site_is_open_if_it_has_many_pages_behind_such_a_name(site, crawl, name):
    pages = {f"/help/{n}": "Help" for n in range(12)}
    s = site(pages | dict.fromkeys(SITE, moved(name)) | {name: links(*pages, *PAGES)})
    assert crawl(s.url).saved == len(pages) + 1
