"""The table's contract, on SQLite, on SQLite with next to no memory, and on a real Redis."""

import itertools
import queue
import threading
import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import url_table
from config_load import load_config
from loopback import answer, links, moved, raw, sequence, stall, text, tree
from mini_spider import CrawlError, Outcome, Result, Summary
from spider_base.config.settings import Policy
from spider_base.frontier import local, offers
from spider_base.frontier.scope import Scope
from spider_base.output.results import Results
from spider_base.output.state import CrawlState
from spider_base.values import Attempt, Links, Role, Tier

_crawls = itertools.count()


@pytest.fixture(params=["sqlite", "forgetful", "redis"])
def where(request, monkeypatch):
    if request.param == "forgetful":
        monkeypatch.setattr(local, "BATCH", 1)
        monkeypatch.setattr(local, "MAX_ENTRIES", 0)
        monkeypatch.setattr(offers, "MAX_REMEMBERED", 0)
    return request.getfixturevalue("redis_server").url if request.param == "redis" else "local"


@pytest.fixture
def crawl(crawl, where):
    return lambda *seeds, **options: crawl(*seeds, url_table=where, fresh=True, **options)


NODES, OUTSIDE = range(14), range(9, 14)
URLS = [f"http://{'b' if node in OUTSIDE else 'a'}.test/{node}" for node in NODES]


def best_ways(graph, max_depth):
    """node -> its tier and depth, with external = links. All edges are relaxed in turn."""
    tiers, depths, assets = {0: Tier.INSIDE}, {0: 0}, set()
    for _ in range(4 * len(NODES)):
        for source, target, kind in (edge for edge in graph if edge[0] in tiers):
            depth = depths[source] + (kind == "page")
            is_read = kind == "redirect" or tiers[source] != Tier.STATUS
            leads_further_out = kind == "page" and source in OUTSIDE and target in OUTSIDE
            if is_read and not leads_further_out and depth <= max_depth:
                if kind == "embed" or (kind == "redirect" and source in assets):
                    assets.add(target)
                outside = Tier.OUTSIDE if target in assets else Tier.STATUS
                tiers[target] = outside if target in OUTSIDE else Tier.INSIDE
                depths[target] = min(depth, depths.get(target, depth))
    return {node: (tiers[node], depths[node]) for node in tiers}


NODE = st.sampled_from(NODES)


@settings(max_examples=min(settings().max_examples, 1500))
@given(
    st.lists(st.tuples(NODE, NODE, st.sampled_from(["page", "page", "embed"])), min_size=20),
    st.dictionaries(st.sampled_from(NODES[1:]), NODE, max_size=5),
    st.integers(1, 4),
    st.randoms(),
)
def test_any_order_of_answers_gives_the_shortest_paths(where, edges, redirects, max_depth, random):
    graph = [edge for edge in edges if edge[0] not in redirects]
    graph += [(source, target, "redirect") for source, target in redirects.items()]
    options = {"url_table": where, "max_depth": max_depth, "external": "links"}
    config = load_config(None, URLS[:1], options | {"obey_robots": False, "crawl_interval": 0})
    state, due, flying, fetched = CrawlState(None, "snapshot"), queue.SimpleQueue(), [], Counter()
    results, scope = Results(state, Summary()), Scope(config, Policy())
    table = url_table.UrlTable(
        config, Policy(), scope, state, results, flush_stores=None, start=due.put, report=id
    )
    table.open(f"oracle {next(_crawls)}", resume=False)
    while table.dispatch(patience=0):
        while not due.empty():
            flying.append(due.get())
        if not flying:
            continue
        work = flying.pop(random.randrange(len(flying)))
        task = work.task
        node, found = URLS.index(task.url), Links({}, {})
        fetched[node, task.tier] += 1
        for _, target, kind in (edge for edge in graph if edge[0] == node):
            if kind == "redirect" or task.tier != Tier.STATUS:
                found.found.setdefault(kind, {})[URLS[target]] = ""
        result = Result(task, Outcome.OK, packed_links=found.pack())
        if kept := table.finish(work, Attempt(result, found, 0)):
            due.put(kept)
    table.collect()
    table.close()
    ways = {URLS.index(r.url): (r.task.tier, r.depth) for r in results.where(Outcome.OK)}
    assert ways == best_ways(graph, max_depth)
    assert set(fetched.values()) == {1}


def test_one_thread_goes_breadth_first(site, crawl):
    s = site(tree(16))
    crawl(s.url, thread_count=1)
    assert s.asked == ["/", *(f"/{n}" for n in range(1, 16))]


@pytest.mark.parametrize("threads", [3, 32])
def test_any_thread_count_fetches_each_page_once(site, crawl, threads):
    s = site(tree(200))
    crawl(s.url, thread_count=threads, max_depth=7)
    assert sorted(s.asked) == sorted(["/", *(f"/{n}" for n in range(1, 128))])


def gaps(s):
    return [later.time - earlier.time for earlier, later in itertools.pairwise(s.visits)]


def test_hosts_wait_side_by_side_on_one_thread(site, crawl):
    sites = [site({"/": links("/a"), "/a": "a"}) for _ in range(4)]
    crawl(*(s.url for s in sites), crawl_interval=0.3, thread_count=1)
    assert min(gap for s in sites for gap in gaps(s)) > 0.25
    assert max(s.visits[0].time for s in sites) < min(s.visits[2].time for s in sites)


def test_a_longer_crawl_delay_wins(site, crawl):
    s = site({"/robots.txt": text("User-agent: *\nCrawl-delay: 0.2"), **tree(3)})
    crawl(s.url, crawl_interval=0.01)
    assert min(gaps(s)) > 0.15


def test_host_threads_bounds_the_requests_in_flight(site, crawl):
    room, crowded = threading.Semaphore(2), []

    def page(visit):
        crowded.append(not room.acquire(blocking=False))
        time.sleep(0.02)
        room.release()
        return "x"

    s = site({"/": links(*range(12)), "*": page})
    crawl(s.url, thread_count=8, host_threads=2)
    assert crowded == [False] * 12


def test_max_pages_counts_no_asset_redirect_retry_or_refusal(site, crawl):
    s = site({
        "/robots.txt": text("User-agent: *\nDisallow: /no"),
        "/": moved("/home"),
        "/home": links("/no", "/a", "/b", "/c"),
        "/a": sequence(answer(status=503), "<img src=/i>"),
        "*": "leaf",
    })  # fmt: skip
    assert crawl(s.url, max_pages=3).ended_by == "max_pages"
    assert sorted(s.asked) == ["/", "/a", "/a", "/b", "/home", "/i"]


def test_retry_after_pauses_the_whole_host(site, crawl):
    s = site(
        {"/": links("/a", "/b"), "/a": sequence(answer(status=429, Retry_After=1), "a"), "/b": "b"}
    )
    assert crawl(s.url, thread_count=1).saved == 3
    assert gaps(s)[2] > 0.9


@pytest.mark.parametrize("robots", [{"/robots.txt": stall}, {}])
@pytest.mark.parametrize("obey", [True, False])
def test_a_host_that_is_down_costs_a_few_attempts(site, crawl, output, obey, robots):
    down = site({"*": stall} | robots)
    s = site({"/": "".join(f"<img src={down.url}{n}>" for n in range(100))})
    outcomes = crawl(s.url, crawl_timeout=0.1, obey_robots=obey).outcomes
    assert len(down.visits) < 30
    assert outcomes["broken"] + outcomes["unverified"] == 100
    assert (outcomes["broken"] == 100) == bool(robots and obey)  # Or most were not asked for.


def test_a_run_of_bad_pages_does_not_condemn_their_host(site, crawl):
    s = site({"/": links(*range(20), "/good"), "*": raw(), "/good": "good"})
    assert crawl(s.url, thread_count=1, retries=0).saved == 2


@pytest.mark.parametrize("gate", ["/", "/gate"])
def test_a_redirect_that_sets_a_cookie_may_come_back(site, crawl, output, gate):
    bounce = moved("/", Set_Cookie="in=1")
    s = site({"/gate": bounce})
    s.routes["/"] = lambda v: (
        "inside" if v.headers["Cookie"] else bounce if gate == "/" else moved(gate)
    )
    crawl(s.url)
    assert output.bodies() == [b"inside"]


def test_a_loop_is_broken_even_with_cookies(site, crawl):
    s = site({"/": moved("/b", Set_Cookie="a=1"), "/b": moved("/", Set_Cookie="b=1")})
    with pytest.raises(CrawlError, match="redirect loop"):
        crawl(s.url)
    assert len(s.asked) == 4


@pytest.mark.parametrize("external", ["none", "links"])
def test_a_seed_that_moves_late_still_brings_its_new_host_in(site, crawl, output, external):
    new = site({"/": "new home", "/orphan": "orphan"})
    crawl(
        site({"/": links(new.url + "orphan")}).url,
        site({"/": moved(new.url, wait=0.3)}).url,
        external=external,
    )
    assert {b"new home", b"orphan"} < set(output.bodies())


def test_a_seeds_move_counts_though_its_chain_was_fetched_first_as_a_link(site, crawl, output):
    new = site({"/": "new home"})
    s = site({"/": links("/x"), "/x": moved(new.url), "/b": moved("/x", wait=0.3)})
    crawl(s.url, s.url + "b")
    assert b"new home" in output.bodies()


def test_a_scripts_data_is_asked_for_again_once_it_is_a_page(where, site, spider):
    s = site({"/": "<script>import('./a')</script>" + links("/b"), "/b": links("/a"), "/a": "a"})
    crawler, seen = spider(s.url, thread_count=1, url_table=where, fresh=True), []
    crawler.on_page(lambda page: seen.append((page.url[-1], bool(page.task.role & Role.PAGE))))
    crawler.run()
    assert seen[1:] == [("a", False), ("b", True), ("a", True)]
