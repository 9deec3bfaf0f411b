import errno
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from loopback import answer, links, stall, tree, wait_for
from mini_spider import ConfigError, CrawlError, Spider
from spider_base.output.folder import long_path

ROOT = Path(__file__).parent.parent


def test_the_shipped_conf_saves_the_example_site(command, output):
    status, printed = command("-c", ROOT / "spider.conf", "--output-directory", output.path)
    assert status == 0
    assert printed.startswith("Starting a snapshot")
    assert "12 saved, 1 broken" in printed
    served = [path.read_bytes() for path in (ROOT / "examples/site").rglob("*.*")]
    assert output.bodies() == sorted(served)


def test_init_writes_a_conf_that_runs_and_overwrites_nothing(site, command, output):
    assert command("--init", site({"/": "home"}).url)[0] == 0
    assert command()[0] == 0
    assert output.bodies() == [b"home"]
    assert command("--init")[0] == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.test", "--max-depth", "x"], "max_depth: 'x' is not a whole number"),
        (["a.test", "--max-dept", "1"], "did you mean --max-depth?"),
        (["-c", "absent.conf"], "cannot read absent.conf"),
        ([], "give a URL"),
    ],
)
def test_bad_usage_gets_one_line_and_writes_nothing(command, arguments, words):
    status, printed = command(*arguments)
    assert (status, len(printed.splitlines()), os.listdir()) == (2, 1, [])
    assert words in printed


def test_the_summary_names_the_setting_that_saved_nothing_or_cut_it_short(site, command):
    s = site(tree(9))
    assert "no URL matched target_url = png" in command(s.url, "--target-url", "png")[1]
    assert "Cut short by max_pages" in command(s.url, "--max-pages", 2)[1]
    assert command("--obey-robots", s.url)[1].startswith("Resuming")
    assert command(s.url)[1].startswith("Refreshing")
    assert command(s.url, "--quiet") == (0, "")


def test_a_terminal_shows_live_progress(site, launch):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    launch(site({"/": stall}).url, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    shown = b""
    while b"pages/s" not in shown:
        shown += os.read(ours, 1000)
    assert b"0 done, 1 waiting, 0 failed" in shown


def test_max_time_ends_the_run_though_the_server_stalls(site, crawl, output):
    s = site({"/": links("/slow"), "/slow": stall})
    summary = crawl(s.url, max_time=0.3, crawl_timeout=50)
    assert (summary.status, summary.ended_by) == (0, "max_time")
    assert output.records[s.url + "slow"]["reason"] == "not reached: max_time"


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGTERM], [signal.SIGINT] * 2])
def test_a_signal_stops_a_stalled_crawl_with_its_work_kept(site, launch, command, output, signals):
    half = b"HTTP/1.1 200 OK\r\n\r\nhalf"
    s = site({"/": links("/slow"), "/slow": lambda visit: visit.send(half) and stall})
    process = launch(s.url, "--crawl-timeout", 50)
    wait_for(lambda: s.visits_to("/slow"))
    for each in signals:
        process.send_signal(each)
        time.sleep(0.1)
    assert process.wait(15) == 128 + signals[0]
    assert not list(output.path.glob(".partial*"))
    s.routes["/slow"] = "whole"
    assert command(s.url)[1].startswith("Resuming")
    assert (output.bodies(), output.bodies("history")) == ([links("/slow").encode(), b"whole"], [])


def test_a_crawl_killed_again_and_again_ends_like_an_unbroken_one(site, launch, command, output):
    def outcome():
        records = [record | {"elapsed": 0} for record in output.records.values()]
        logs = [
            output.lines(name) for name in ("error_links.log", "crawled_links.log", "items.jsonl")
        ]
        names = sorted(path.name for path in output.path.iterdir())
        return (
            records,
            logs,
            names,
            output.files(),
            output.files("offline"),
            output.bodies("history"),
        )

    s, dice = site({}), random.Random(4)
    Path("spider.conf").write_text("[spider]\n[extract]\ntitle = h1")
    arguments = "-c", "spider.conf", s.url, "--thread-count", 4
    editions = [tree(250), tree(400, wait=0.002) | {"/77": answer(status=404)}]
    outcomes = []
    for kills in (0, 8):
        shutil.rmtree(output.path, ignore_errors=True)
        for s.routes in editions:
            for _ in range(kills):
                process, goal = launch(*arguments), len(s.visits) + dice.randrange(1, 80)
                wait_for(lambda: len(s.visits) >= goal or process.poll() is not None)  # noqa: B023
                time.sleep(dice.random() * 0.01)
                process.kill()
                process.wait()
                with sqlite3.connect(output.path / "crawl.sqlite") as state:
                    [(digest,)] = state.execute("SELECT value FROM notes WHERE name = 'unfinished'")
                state.close()
                if json.loads(digest) is None:
                    break  # It ended before the kill.
            else:
                assert command(*arguments)[0] == 0
        outcomes.append(outcome())
    assert outcomes[0] == outcomes[1]


def test_an_unusable_output_folder_is_status_3(site, command):
    Path("file").touch()
    status, printed = command(site({}).url, "--output-directory", "file/output")
    assert status == 3
    assert "cannot write to" in printed


def test_as_a_library_it_is_silent_and_leaves_nothing(site, capfd):
    s = site(
        {
            "/": links("/a", "/dead") + "<img src=/i>",
            "/a": "<h1> A </h1>",
            "/i": answer(kind="image/png"),
        }
    )
    before = signal.getsignal(signal.SIGINT), threading.active_count()
    pages = [(page.depth, page.select("h1")) for page in Spider(s.url, crawl_interval=0).pages()]
    assert pages == [(0, []), (1, ["A"])]
    assert (os.listdir(), capfd.readouterr(), signal.getsignal(signal.SIGINT)) == (
        [],
        ("", ""),
        before[0],
    )
    wait_for(lambda: threading.active_count() <= before[1])


def test_pages_crawls_no_faster_than_the_loop_and_loses_nothing_on_break(site, spider):
    s, seen = site(tree(100)), []
    for page in spider(s.url).pages():
        seen.append(page.url)
        if len(seen) == 10:
            time.sleep(0.2)
            break
    assert len(s.asked) <= 10 + 4
    seen += [page.url for page in spider(s.url).pages()]
    assert (len(set(seen)), len(seen), seen.count(seen[9])) == (100, 101, 2)


def test_a_page_that_the_loop_failed_on_is_saved_and_comes_again(site, spider, output):
    s = site({"/": links("/a"), "/a": "a"})
    with pytest.raises(ZeroDivisionError):
        for page in spider(s.url).pages():
            assert 1 / (1 - page.depth)
    assert b"a" in output.bodies()
    assert [page.url for page in spider(s.url).pages()] == [s.url + "a"]


def test_an_iterator_that_is_collected_on_a_crawl_thread_leaves_no_thread(site, spider):
    crawler, before = spider(site(tree(50)).url), set(threading.enumerate())
    holder = [crawler.pages()]
    next(holder[0])
    collector = threading.Thread(target=holder.clear, name="mini_spider")
    collector.start()
    wait_for(
        lambda: all(each.name != "mini_spider" for each in set(threading.enumerate()) - before)
    )
    assert crawler.is_stopping


@pytest.mark.parametrize("limit", [64, 256])
def test_few_open_files_break_no_link(site, output, limit):
    hosts = [site({"/": "image"}) for _ in range(70)]
    s = site({"/": "".join(f"<img src={each.url}>" for each in hosts)})
    code = f"""import resource, mini_spider
resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, {limit}))
summary = mini_spider.Spider({s.url!r}, output_directory={str(output.path)!r}, stores="files",
                             thread_count=200).run()
assert summary.outcomes == {{"ok": 71}}"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_a_lack_of_files_stops_the_crawl_and_breaks_no_link(site, crawl, monkeypatch):
    def run_short(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    s = site({"/": "home"})
    with monkeypatch.context() as patch, pytest.raises(CrawlError, match="ulimit -n"):
        patch.setattr("spider_base.fetch.connect._start", run_short)
        crawl(s.url)
    assert crawl(s.url).outcomes == {"ok": 1}


def test_a_closed_terminal_stops_nothing(site, launch, output):
    pty = pytest.importorskip("pty")
    s, (ours, theirs) = site(tree(60, wait=0.05) | {"/9": answer(status=404)}), pty.openpty()
    process = launch(s.url, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    wait_for(lambda: len(s.asked) > 3)
    os.close(ours)
    process.send_signal(signal.SIGHUP)
    assert (process.wait(30), len(output.broken)) == (0, 1)


def test_a_folder_that_holds_the_users_own_files_is_left_alone(site, crawl, output):
    s = site({"/": "home"})
    (output.path / ".partial-notes").mkdir(parents=True)
    (output.path / "report.html").write_text("mine")
    with pytest.raises(ConfigError, match=r"holds report\.html, which no crawl has written"):
        crawl(s.url)
    (output.path / "report.html").rename(output.path / "mine.html")
    assert crawl(s.url).saved == crawl(s.url).saved == 1
    assert (output.path / ".partial-notes").exists()


def test_a_folder_seed_does_not_crawl_its_own_output(crawl, output):
    Path("a.html").write_text("<a href=output/report.html>")
    assert crawl(".").saved == crawl(".").saved == 1
    with pytest.raises(ConfigError, match="the seed's own folder"):
        crawl(output.path)


def test_a_second_site_in_one_folder_starts_and_the_index_lists_both(site, command, output):
    first, second = site({"/": "one"}), site({"/": "two"})
    openings = [command(each.url)[1].split()[0] for each in (first, second, first)]
    assert openings == ["Starting", "Starting", "Refreshing"]
    index = (output.path / "offline/index.html").read_text()
    assert (first.url in index, second.url in index, "refresh" in index) == (True, True, False)


def test_the_loop_can_follow_links_and_sees_the_crawls_error(site, spider):
    s = site({"/": "home", "/hidden": "hidden"})
    assert [page.follow("/hidden") or page.text for page in spider(s.url).pages()] == [
        "home",
        "hidden",
    ]
    with pytest.raises(CrawlError, match="404"):
        list(spider(s.url + "absent").pages())


def test_an_iterator_left_open_does_not_hang_the_interpreter(site):
    code = f"from mini_spider import Spider; p = Spider({site(tree(50)).url!r}).pages(); next(p)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, timeout=20).returncode == 0


def test_two_spiders_run_in_one_process(site):
    first, second = (Spider(site(tree(20)).url, crawl_interval=0).pages() for _ in range(2))
    hosts = [(a.url.split("/")[2], b.url.split("/")[2]) for a, b in zip(first, second, strict=True)]
    assert (len(hosts), len(set(hosts))) == (20, 1)


def test_keywords_pass_the_same_checks_as_a_conf():
    with pytest.raises(ConfigError, match="did you mean max_depth"):
        Spider("a.test", maxdepth=1)


@pytest.mark.parametrize("source", [None, "1 /", "def setup(spider, options): options['key']"])
def test_a_plugin_that_cannot_be_set_up_is_a_conf_error(source):
    if source:
        Path("mine.py").write_text(source)
    with pytest.raises(ConfigError, match=r"\[plugin:mine.py\]"):
        Spider("a.test", sections={"plugin:mine.py": {}})


def test_resuming_while_the_site_is_down_keeps_the_waiting_work(site, crawl):
    s = site(tree(20))
    crawl(s.url, max_pages=5)
    s.routes["/robots.txt"] = answer(status=503)
    with pytest.raises(CrawlError, match=r"5 URLs still waiting: .* \(robots.txt answered 503\)"):
        crawl(s.url)
    del s.routes["/robots.txt"]
    assert crawl(s.url).saved == len(s.asked) == 20


def test_a_plugins_error_shows_no_secret(site, spider, output):
    crawler = spider(site({"/": "x"}).url, sections={"headers": {"Authorization": "Bearer s3cret"}})
    crawler.on_page(lambda page: int(page.request.headers["Authorization"]))
    assert crawler.run().status == 1
    assert not any(b"s3cret" in data for data in output.files("").values())


def test_a_bad_redis_url_is_a_conf_error():
    with pytest.raises(ConfigError, match="rediss://"):
        Spider("a.test", url_table="redis://127.0.0.1/0?ssl_ca_certs=ca.pem")


def test_finish_hooks_reach_the_report_and_a_failing_one_is_no_disk_fault(site, spider, output):
    crawler = spider(site({"/": "x"}).url)
    crawler.on_finish(lambda _: open("no/such/file"))  # noqa: SIM115
    crawler.on_finish(lambda summary: summary.remarks.append("kettle"))
    summary = crawler.run()
    assert (summary.status, summary.errors[0][:43]) == (
        1,
        "on_finish: plug-in error: FileNotFoundError",
    )
    assert "kettle" in (output.path / "report.html").read_text("utf-8")


def test_a_program_without_a_log_file_is_told_of_its_hooks_exception():
    code = """from mini_spider import Spider
spider = Spider("./examples/site", max_depth=0)
spider.on_page(lambda page: 1 / 0)
spider.run()"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr.count("Traceback")) == ("", 1)
    assert "Failed on http://site.localhost/: plug-in error: ZeroDivisionError" in done.stderr


def test_a_folder_is_read_without_a_socket(crawl, monkeypatch):
    monkeypatch.delattr("socket.socket")
    assert crawl(ROOT / "examples/site").saved == 12


def test_the_command_collects_garbage_again_once_its_imports_are_done(site, command, tmp_path):
    (tmp_path / "probe.py").write_text(
        "import gc\ndef setup(spider, options):\n    print('collecting:', gc.isenabled())\n"
    )
    (tmp_path / "probe.conf").write_text("[spider]\noutput_directory = out\n[plugin:probe.py]\n")
    status, printed = command(site({"/": "home"}).url, "-c", tmp_path / "probe.conf")
    assert status == 0
    assert "collecting: True" in printed


@pytest.mark.parametrize(
    ("flag", "ending"),
    [
        ("--limit-rate=20k", "use --max-rate 500KB"),
        ("--no-check-certificate", "use --insecure-hosts HOST"),
        ("--accept-regex", "use --follow-url PATTERN"),
        ("-c", "no flag is needed"),
        ("--max_detph", "did you mean --max-depth?"),
        ("--depth", "did you mean --max-depth?"),
        ("--check", "did you mean --job check?"),
        ("--random-wait", "unknown flag --random-wait"),
    ],
)
def test_a_wrong_flag_gets_its_true_equivalent_or_none(command, flag, ending):
    status, printed = command(flag, "https://a.test/")
    assert (status, printed.rstrip()[-len(ending) :]) == (2, ending)


def test_a_report_that_another_program_holds_is_written_beside_it(site, crawl, output, monkeypatch):
    def replace(source, target, real=os.replace):
        if target.endswith("broken_links.csv"):
            raise PermissionError(13, "Access is denied")
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    assert crawl(site({"/": links("/dead")}).url).status == 0
    assert "/dead" in output.lines("broken_links.new.csv")[1]
    assert "open in another program" in output.lines("spider.log")[-1]


def test_windows_gets_paths_of_any_length():
    assert long_path(r"C:\out") == long_path(r"\\?\C:\out") == r"\\?\C:\out"
    assert long_path(r"\\host\share\out") == r"\\?\UNC\host\share\out"


@pytest.mark.parametrize(("name", "vary"), [("Accept-Language", None), ("X-Shop", "X-Shop")])
def test_other_request_headers_get_their_own_answer(site, crawl, output, name, vary):
    def page(visit):
        if visit.headers["If-None-Match"]:
            return answer(status=304)
        return answer(f"in {visit.headers[name]}", ETag='"1"', Vary=vary)

    s = site({"/": page})
    for value in (None, "de", "de", None):
        crawl(s.url, sections={"headers": {name: value} if value else {}})
        assert output.bodies() == [f"in {value}".encode()]
    assert [bool(v.headers["If-None-Match"]) for v in s.visits_to("/")] == [0, 0, 1, 0]


def test_a_score_that_json_would_round_survives_a_resume(site, spider):
    s = site(tree(30))
    for limit in (3, None):
        crawler = spider(s.url, max_pages=limit)
        crawler.on_link(lambda link, page: link.replace(score=1 / 3))
        summary = crawler.run()
    assert (summary.saved, summary.ended_by) == (30, None)


def test_an_sqlite_that_binds_few_values_will_do(site, crawl, monkeypatch):
    def connect(*arguments, real=sqlite3.connect, **options):
        database = real(*arguments, **options)
        database.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)
    assert crawl(site({"/": links(*range(300)), "*": "x"}).url).saved == 301


def test_a_seeds_password_that_the_server_echoes_is_not_stored(site, crawl, output):
    s = site({"/": lambda visit: answer("x", X_Seen=visit.headers["Authorization"])})
    crawl(s.url.replace("//", "//me:secret@"), stores=["files", f"sqlite:///{output.path}/p.db"])
    assert not any(b"bWU6c2VjcmV0" in data for data in output.files("").values())
