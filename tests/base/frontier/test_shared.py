"""What only several workers show. The table's own contract is in test_url_table.py."""

import base64
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis
import trustme

import servers
from loopback import answer, links, sequence, tree, wait_for
from mini_spider import CrawlError
from spider_base.frontier import shared


@pytest.fixture
def workers(spider, redis_server):
    with ThreadPoolExecutor(8) as pool:

        def start(count, *seeds, url_table=redis_server.url, **options):
            spiders = [spider(*seeds, url_table=url_table, **options) for _ in range(count)]
            return [pool.submit(each.run) for each in spiders]

        yield start


def test_workers_share_one_crawl_and_one_folder(site, workers, output):
    s = site(tree(200, wait=0.01))
    summaries = [worker.result() for worker in workers(3, s.url)]
    assert sorted(s.asked) == sorted(s.routes)
    assert [summary.saved for summary in summaries] == [200] * 3
    assert len(output.bodies()) == len(output.lines("crawled_links.log")) == 200


def test_each_worker_of_a_check_knows_the_lines_of_the_others_pages(site, workers):
    pages = {f"/{n}": answer("Text\n" + links("/gone"), wait=0.05) for n in range(30)}
    s = site({"/": links(*pages), **pages})
    for worker in workers(2, s.url, job="check", thread_count=2):
        assert {row[2].line for row in worker.result().broken_links.rows} == {2}


def test_pacing_and_max_pages_hold_over_all_workers(site, workers):
    s = site({"/": links(*range(30)), "*": "x"})
    for worker in workers(3, s.url, crawl_interval=0.1, max_pages=8):
        assert worker.result().ended_by == "max_pages"
    assert len(s.asked) == 8
    assert min(b.time - a.time for a, b in itertools.pairwise(s.visits)) > 0.06


def test_a_finished_crawl_is_fetched_again_only_with_fresh(site, command, redis_server):
    s = site(tree(3))
    arguments = s.url, "--url-table", redis_server.url
    command(*arguments)
    assert "is finished" in command(*arguments)[1]
    assert len(s.asked) == 3
    assert command(*arguments, "--fresh")[0] == 0
    assert len(s.asked) == 6


def test_fresh_is_refused_while_a_worker_is_active(site, workers):
    s = site({"/": answer(wait=1)})
    [active] = workers(1, s.url)
    wait_for(lambda: s.asked)
    with pytest.raises(CrawlError, match="workers are active"):
        workers(1, s.url, fresh=True)[0].result()
    assert active.result().saved == 1


def test_a_live_worker_keeps_its_lease(site, workers, monkeypatch):
    monkeypatch.setattr(shared, "LEASE", 0.5)
    s = site({"/": answer(wait=1.5)})
    assert [worker.result().saved for worker in workers(2, s.url)] == [1, 1]
    assert s.asked == ["/"]


def test_an_expired_lease_returns_and_its_late_answer_changes_nothing(
    site, workers, output, monkeypatch
):
    monkeypatch.setattr(shared, "LEASE", 0.3)
    monkeypatch.setattr(shared.RedisFrontier, "_keep_alive", lambda self: None)
    s = site({"/": sequence(answer(links("/late"), wait=1.5), links("/timely")), "*": "x"})
    [cut_off] = workers(1, s.url, thread_count=1)
    wait_for(lambda: s.asked)
    for worker in (*workers(1, s.url), cut_off):
        worker.result()
    assert list(output.records) == [s.url, s.url + "timely"]


def test_workers_ride_out_a_restart(site, workers):
    s = site(tree(300, wait=0.01))
    with servers.Redis("--appendonly", "yes") as server:
        running = workers(2, s.url, url_table=server.url)
        wait_for(lambda: len(s.asked) > 50)
        server.stop()
        server.start()
        assert [worker.result().saved for worker in running] == [300, 300]


@pytest.mark.parametrize(
    ("comes_back", "words"), [(True, "has lost this crawl"), (False, "cannot use Redis")]
)
def test_a_redis_that_forgets_or_stays_away_stops_the_worker(
    site, workers, monkeypatch, comes_back, words
):
    monkeypatch.setattr(shared, "PATIENCE", 3 if comes_back else 0.3)
    s = site(tree(900, wait=0.02))
    with servers.Redis("--requirepass", "s3cret") as server:
        [worker] = workers(1, s.url, url_table=server.url.replace("//", "//:s3cret@"))
        wait_for(lambda: len(s.asked) > 5)
        server.stop()
        if comes_back:
            server.start()
        with pytest.raises(CrawlError, match=words) as caught:
            worker.result()
    assert "s3cret" not in str(caught.value)


def test_a_page_costs_one_round_trip(site, crawl):
    s = site({"/": links(*range(300)), "*": "x"})
    with servers.Redis() as server, redis.Redis.from_url(server.url) as client:
        crawl(s.url, url_table=server.url)
        assert 300 < client.info("commandstats")["cmdstat_evalsha"]["calls"] < 400


def test_stores_are_flushed_in_batches_and_a_page_is_done_only_after(site, spider, redis_server):
    class Buffer:
        thread_safe = True

        def __init__(self, fails):
            self.fails, self.held, self.flushes = fails, [], 0

        def save(self, page):
            self.held.append(page.url)

        def flush(self):
            if self.fails and len(kept) > 50:
                raise ConnectionError("gone away")
            self.flushes += 1
            kept.update(self.held)

    s, kept = site({"/": links(*range(300)), "*": "x"}), set()
    first, second = (spider(s.url, url_table=redis_server.url) for _ in range(2))
    first.add_store(Buffer(fails=True))
    second.add_store(store := Buffer(fails=False))
    with pytest.raises(CrawlError, match="gone away"):
        first.run()
    second.run()
    assert (len(kept), store.flushes < 30) == (301, True)


def test_a_crawl_of_format_1_goes_on(spider):
    """format_1.json is a snapshot of the example site that max_pages = 2 cut short."""
    with servers.Redis() as server, redis.Redis.from_url(server.url) as client:
        for key, dump in json.loads(Path(__file__).with_name("format_1.json").read_text()).items():
            client.restore(key, 0, base64.b64decode(dump))
        crawler, fetched = (
            spider(Path(__file__).parents[3] / "examples/site", url_table=server.url),
            [],
        )
        crawler.on_page(lambda page: fetched.append(page.url))
        summary = crawler.run()
    assert (crawler.mode, summary.outcomes) == ("join", {"ok": 12, "broken": 1})
    assert "http://site.localhost/" not in fetched


def test_redis_over_tls(site, crawl, tmp_path):
    authority, port = trustme.CA(), servers.free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "s.pem"
    )
    files = "--tls-cert-file", tmp_path / "s.pem", "--tls-key-file", tmp_path / "s.pem"
    with servers.Redis("--tls-port", port, "--tls-auth-clients", "no", *files):
        url, seed = f"rediss://127.0.0.1:{port}/0", site(tree(3)).url
        with pytest.raises(CrawlError, match="certificate"):
            crawl(seed, url_table=url)
        assert crawl(seed, url_table=f"{url}?ssl_ca_certs={tmp_path / 'ca.pem'}").saved == 3


@pytest.mark.parametrize("name", ["tasks", "results", "q:127.0.0.1", "due", "hosts", "crawl"])
def test_an_evicted_key_loses_nothing_in_silence(site, spider, name):
    s = site({"/": links(*range(60)), "*": answer("x", wait=0.01)})
    with servers.Redis() as server, redis.Redis.from_url(server.url) as client:
        crawler = spider(s.url, url_table=server.url)
        crawler.on_result(
            lambda r: r.url.endswith("/9") and client.delete(*client.keys(f"*:{name}"))
        )
        try:
            assert crawler.run().saved == 61
        except CrawlError as error:
            assert "noeviction" in str(error)
