"""A crawl is complete, or it says that it is not and keeps its work."""

import json
import os
import random
import shutil
import socket
import threading
import time
from pathlib import Path

import pytest

import servers
from loopback import answer, links, moved, raw, stall, tagged, tree, wait_for
from mini_spider import CrawlError
from spider_base.frontier import health, hosts

FAULTS = [raw(), answer(status=503), answer(status=429), answer(status=403)]
CHALLENGE = answer("prove it", 202, X_Amzn_Waf_Action="challenge")


@pytest.fixture(params=["local", "redis"])
def table(request):
    return request.getfixturevalue("redis_server").url if request.param == "redis" else "local"


def ailing(site, routes, fault, after=10, seconds=1e9):
    """A site on which `fault` answers all requests after the first few, until it is well."""

    def route(visit):
        is_ill = not s.is_well and s.visits[after:] and visit.time < s.visits[after].time + seconds
        return fault if is_ill else routes.get(visit.target, answer(status=404))

    s = site({"*": route, "/robots.txt": route})
    s.is_well = False
    return s


@pytest.mark.parametrize("fault", [*FAULTS, CHALLENGE])
def test_trouble_delays_work_and_breaks_no_link(site, crawl, output, table, fault):
    s = ailing(site, tree(40), fault, seconds=0.4)
    summary = crawl(s.url, url_table=table, retries=0)
    assert (summary.saved, output.broken) == (40, [])


@pytest.mark.parametrize("fault", FAULTS)
def test_an_outage_at_the_only_waiting_url_is_noticed(site, crawl, output, fault):
    chain = {"/": links("/0")} | {f"/{n}": links(f"/{n + 1}") for n in range(9)} | {"/9": "end"}
    assert crawl(ailing(site, chain, fault, after=5, seconds=0.4).url).saved == 11


@pytest.mark.parametrize("fault", [*FAULTS, answer(status=429, Retry_After=3600)])
def test_a_site_that_stays_away_ends_the_run_with_its_work_kept(site, crawl, output, table, fault):
    s = ailing(site, tree(40), fault)
    with pytest.raises(CrawlError, match=rf"still waiting: {s.host} has failed .* goes on from"):
        crawl(s.url, url_table=table, max_wait=0.3)
    assert output.broken == []
    s.is_well, before = True, len(s.asked)
    assert crawl(s.url, url_table=table).saved == 40
    assert len(s.asked) - before < 35


def test_a_name_server_that_is_away_loses_nothing(site, crawl, monkeypatch):
    s, look_up, calls = site(tree(20)), socket.getaddrinfo, []
    s.routes["/3"] = raw(b"HTTP/1.1 200 OK\r\n\r\n" + links("/6", "/7").encode())

    def flaky(host, port, **options):
        calls.append(host)
        if 1 < len(calls) < 7:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return look_up(s.host, port, **options)

    monkeypatch.setattr(socket, "getaddrinfo", flaky)
    assert (crawl(f"http://a.test:{s.port}/", thread_count=1).saved, len(calls) >= 7) == (20, True)


def test_a_resume_without_a_network_ends_at_once_and_keeps_all(site, crawl, table):
    sites = [ailing(site, tree(20), raw(), after=0) for _ in range(2)]
    seeds, options = [s.url for s in sites], {"url_table": table, "max_wait": "1h"}
    for is_well, more in ((True, {"max_pages": 8}), (False, {}), (False, {}), (True, {})):
        for s in sites:
            s.is_well = is_well
        if is_well:
            summary = crawl(*seeds, **options, **more)
        else:
            with pytest.raises(CrawlError, match="still waiting"):
                crawl(*seeds, **options)
    assert (summary.saved, summary.outcomes) == (40, {"ok": 40})


def test_a_site_that_is_still_away_beside_one_that_answers_is_broken(site, crawl, output, table):
    dead, alive = ailing(site, tree(30), raw()), site({"/": "here"})
    with pytest.raises(CrawlError, match="still waiting"):
        crawl(dead.url, alive.url, url_table=table, max_wait=0.1)
    assert crawl(dead.url, alive.url, url_table=table).ended_by is None
    assert {url.split("/")[2] for url, _ in output.broken} == {f"{dead.host}:{dead.port}"}


@pytest.mark.parametrize("job", ["snapshot", "check"])
@pytest.mark.parametrize("seconds", [None, 3600])
def test_one_url_that_is_always_refused_ends_one_run_only(site, crawl, job, seconds):
    s = site({"/": links("/a", "/b"), "/a": answer(status=429, Retry_After=seconds), "/b": "b"})
    with pytest.raises(CrawlError, match="429 Too Many Requests"):
        crawl(s.url, thread_count=1, job=job, max_wait=1)
    assert ("/b" in s.asked) == (not seconds)
    for _ in range(3):
        assert crawl(s.url, job=job, max_wait=1).outcomes == {"ok": 2, "unverified": 1}


def test_a_long_retry_after_that_comes_late_ends_the_wait(site, crawl, table):
    late = answer(status=429, Retry_After=3600, wait=0.2)
    s = site({"/": links("/a", "/b"), "/a": answer(status=429), "/b": late})
    with pytest.raises(CrawlError, match="asks for 3,600 s"):
        crawl(s.url, url_table=table)


def test_a_refresh_keeps_the_work_of_a_site_that_is_away_from_its_start(site, crawl, output):
    away, well = ailing(site, tree(9), raw(), after=10), site({"/": "here"})
    crawl(away.url, well.url)
    with pytest.raises(CrawlError, match="still waiting"):
        crawl(away.url, well.url)
    assert output.broken == []
    for _ in range(2):  # From then on, it keeps no run from finishing.
        assert crawl(away.url, well.url).outcomes == {"ok": 1, "broken": 9}


def test_the_only_site_is_not_dropped_because_its_old_address_answers(site, crawl):
    new = ailing(site, tree(40), raw())
    seed = site({"/": moved(new.url, 301)}).url
    for _ in range(3):
        with pytest.raises(CrawlError, match="still waiting"):
            crawl(seed, max_wait=0.1)


@pytest.mark.parametrize("fault", [raw(), stall, answer(status=500)])
def test_bad_urls_that_come_first_do_not_condemn_their_host(site, crawl, output, fault):
    other = site({"/0": fault, "/1": fault, "*": "image"})
    dead = site({}, host=other.host)
    dead.stop()
    urls = [dead.url, *(f"{other.url}{n}" for n in range(6))]
    s = site({"/": "".join(f"<img src={url}>" for url in urls)})
    crawl(s.url, thread_count=1, crawl_timeout=0.2)
    assert {url for url, _ in output.broken} == set(urls[:3])


@pytest.mark.parametrize("status", [429, 503])
def test_a_check_that_could_not_look_at_one_of_its_sites_does_not_pass(site, crawl, status):
    shut = ailing(site, {}, answer(status=status), after=0)
    with pytest.raises(CrawlError, match=f"could not check {shut.url}: .*{status}"):
        crawl(site({"/": "fine"}).url, shut.url, job="check")


def test_max_time_during_an_outage_is_no_success(site, crawl):
    with pytest.raises(CrawlError, match="429"):
        crawl(ailing(site, tree(40), answer(status=429)).url, job="check", max_time=0.5)


def test_a_check_that_is_shut_out_page_by_page_does_not_pass(site, crawl):
    with pytest.raises(CrawlError, match="turned down most of its pages"):
        crawl(site({"/": links(*range(9)), "*": CHALLENGE}).url, job="check")


@pytest.mark.parametrize("after", [0, 1])
def test_another_host_gets_one_more_try_when_the_rest_is_done(site, crawl, output, after):
    cdn = ailing(site, {f"/{n}": "image" for n in range(9)}, answer(status=503), after=after)
    home = "".join(f"<img src={cdn.url}{n}>" for n in range(9)) + links("/last")
    s = site({"/": home, "/last": lambda _: time.sleep(0.5) or setattr(cdn, "is_well", True) or ""})
    assert (crawl(s.url).saved, output.broken) == (11, [])


def test_a_lasting_retry_after_on_another_site_costs_few_requests(site, crawl, output):
    other = site({"*": answer(status=429, Retry_After=0.2)})
    summary = crawl(site({"/": links(*(f"{other.url}{n}" for n in range(50)))}).url, job="check")
    assert (summary.status, summary.outcomes["unverified"]) == (0, 50)
    assert len(other.asked) < 10


def test_another_host_that_stalls_holds_up_the_end_briefly(site, crawl, output, monkeypatch):
    monkeypatch.setattr(hosts, "LAST_CALL", 0.3)
    other = ailing(site, {"/robots.txt": raw()}, stall, after=1)
    s = site({"/": f"<img src={other.url}>"})
    crawl(s.url, crawl_timeout=1000)
    assert output.broken == [(other.url, s.url)]


def test_a_dead_port_of_a_well_host_stops_nothing(site, crawl, output):
    dead = site({}, host="127.0.0.1")
    dead.stop()
    s = site(tree(20) | {"/2": f"<img src={dead.url}a><img src={dead.url}b>"}, host="127.0.0.1")
    assert crawl(s.url).outcomes["broken"] == len(output.broken) == 2


def test_a_server_with_one_worker_is_asked_less_at_once(site, crawl, output):
    worker = threading.Lock()

    def queue_up(_):
        with worker:
            time.sleep(0.08)
        return "page"

    s = site({"/": links(*range(24)), "*": queue_up})
    assert (crawl(s.url, thread_count=12, crawl_timeout=0.3).saved, output.broken) == (25, [])


@pytest.mark.parametrize("after", [0, 12])
def test_a_notice_on_every_url_replaces_no_site(site, crawl, output, after):
    routes = {target: tagged(f"<h1>{target}</h1>") for target in map("/{}".format, range(30))}
    s = ailing(site, routes | {"/": links(*routes)}, "Back soon", after=32 + after)
    options = {"sections": {"extract": {"title": "h1"}}, "max_wait": 0.2}
    crawl(s.url, **options)
    pages, items = output.files(), output.lines("items.jsonl")
    s.is_well = False
    for _ in range(3):
        with pytest.raises(CrawlError, match=r"same new body.*--fresh"):
            crawl(s.url, **options)
    assert output.bodies().count(b"Back soon") < 5
    s.is_well = True
    crawl(s.url, **options)
    assert (output.files(), output.lines("items.jsonl")) == (pages, items)
    s.is_well = False
    crawl(s.url, fresh=True, **options)
    assert set(output.bodies()) == {b"Back soon"}


def test_a_notice_that_differs_with_each_request_is_one_too(site, crawl, output):
    routes = {f"/{n}": f"<h1>page</h1>{'text ' * (n + 20)}" for n in range(30)}
    s = site(routes | {"/": links(*routes)})
    crawl(s.url)
    s.routes = {"*": lambda visit: f"Back soon. {visit.target} at {visit.time}"}
    with pytest.raises(CrawlError, match="same new body"):
        crawl(s.url, max_wait=0.2)
    assert sum(b"Back soon" in body for body in output.bodies()) < 5


def test_a_refresh_that_is_cut_short_keeps_all_items(site, crawl, output):
    s, options = site(tree(20)), {"sections": {"extract": {"title": "h1"}}}
    crawl(s.url, **options)
    items = output.lines("items.jsonl")
    crawl(s.url, max_pages=3, **options)
    assert sorted(output.lines("items.jsonl")) == sorted(items)
    assert len({json.loads(line)["url"] for line in items}) == 20


def test_progress_names_the_host_that_is_waited_for(site, spider):
    s = ailing(site, tree(40), answer(status=429), seconds=0.5)
    crawler, seen = spider(s.url), set()
    crawler.on_request(lambda _: seen.update(wait[:2] for wait in crawler.progress().waits))
    crawler.run()
    assert seen == {(s.host, "429 Too Many Requests")}


def test_progress_counts_no_missing_sitemap_as_failed(site, spider):
    s = site({"/": links("/gone", "/a"), "/a": links("/")})
    crawler, counts = spider(s.url, job="warm", crawl_interval=0, thread_count=1), []
    crawler.on_result(lambda _: counts.append(crawler.progress().failed))
    crawler.run()
    assert len(s.visits_to("/sitemap.xml")) == 1
    assert max(counts) == 1


def test_a_quiet_check_tells_what_the_default_depth_hid(site, command):
    s = site({"/": links("/1")} | {f"/{n}": links(f"/{n + 1}") for n in range(1, 110)})
    assert f"{s.url}102  beyond max_depth" in command(s.url, "--job", "check", "--quiet")[1]
    assert command(s.url, "--job", "check", "--quiet", "--max-depth", 3) == (0, "")


class Weather:
    """A site's spells of trouble, which begin by the dice and end by the clock."""

    def __init__(self, routes, seed):
        self.routes, self.dice, self.lock = routes, random.Random(seed), threading.Lock()
        self.fault, self.until, self.is_calm, self.last_let_in = None, 0, True, 0
        self.spells = 0
        self.cut = {"/1500", "/1600"}  # These fail anyway, and a cut would change only the reason.

    def __call__(self, visit):
        page = self.routes.get(visit.target, answer(status=404))
        with self.lock:
            if self.is_calm:
                return page
            if visit.time > self.until and self.dice.random() < 0.005:
                self.fault = self.dice.choice([*FAULTS, CHALLENGE, "limiter", "limiter"])
                self.until, self.spells = visit.time + self.dice.uniform(0.2, 0.9), self.spells + 1
            if visit.time < self.until:
                if self.fault != "limiter":
                    return self.fault
                if visit.time < self.last_let_in + 0.02:
                    return answer(status=429)
                self.last_let_in = visit.time
            if visit.target not in self.cut and self.dice.random() < 0.03:
                self.cut.add(visit.target)
                return raw(b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n<h1>pa")
        return page


def test_outages_limiters_cut_bodies_and_kills_change_nothing(site, launch, output):
    def outcome():
        records = [record | {"elapsed": 0} for record in output.records.values()]
        lists = [output.lines(n) for n in ("error_links.log", "crawled_links.log", "items.jsonl")]
        return records, lists, output.files(), output.files("offline")

    routes = tree(2000) | {"/1500": answer(status=500), "/1600": answer(status=403)}
    weather = Weather(routes, int(os.environ.get("WEATHER", 13)))
    s, dice = site({"*": weather, "/robots.txt": weather}), random.Random(5)
    Path("spider.conf").write_text("[spider]\nmax_wait = 0.6\n[extract]\ntitle = h1")
    assert launch("-c", "spider.conf", s.url).wait() == 0
    undisturbed, statuses, weather.is_calm = outcome(), [], False
    shutil.rmtree(output.path)
    while 0 not in statuses:
        process, goal = launch("-c", "spider.conf", s.url), len(s.visits) + dice.randrange(50, 600)
        wait_for(lambda: len(s.visits) >= goal or process.poll() is not None, 100)  # noqa: B023
        if len(s.asked) < 3800:
            process.kill()
        statuses.append(process.wait())
    assert (set(statuses) <= {0, 3, -9}, -9 in statuses, weather.spells > 4) == (True, True, True)
    assert outcome() == undisturbed


def test_behind_nginx_with_a_rate_limit_all_is_saved_with_few_refusals(site, spider, monkeypatch):
    monkeypatch.setattr(health, "FIRST_BACK_OFF", 0.5)
    with servers.NginxLimit(site(tree(60))) as server:
        crawler, statuses = spider(server.url, crawl_interval=0.1, thread_count=8), []
        crawler.on_response(lambda page: statuses.append(page.status))
        assert crawler.run().outcomes == {"ok": 60}
    assert 0 < statuses.count(503) < 15
