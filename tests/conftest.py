import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import redis
from hypothesis import HealthCheck, settings

import servers
from loopback import Site
from mini_spider import Spider
from spider_base.frontier import health

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "fuzz", settings.get_profile("quick"), derandomize=False, max_examples=20_000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def _alone(monkeypatch, tmp_path):
    """Each test has an empty folder, no proxy, and short waits between retries."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(health, "FIRST_BACK_OFF", 0.02)


@pytest.fixture
def site():
    """Starts sites, each on a loopback address of its own."""
    started = []

    def start(routes, tls=None, host=None, port=0):
        try:
            started.append(Site(routes, host or f"127.0.0.{len(started) + 1}", tls, port))
        except OSError:
            if not started or os.environ.get("CI"):
                raise
            pytest.skip("this system has only one loopback address")
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def public(tmp_path):
    """Writes a built site's files, and gives its folder as a seed."""

    def write(files):
        for name, content in files.items():
            (path := tmp_path / "public" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content, "utf-8")
        return "public"

    return write


class Output:
    def __init__(self, path):
        self.path = path

    def lines(self, name):
        return (self.path / name).read_text("utf-8-sig").splitlines()

    @property
    def records(self):
        return {each["url"]: each for each in map(json.loads, self.lines("pages.jsonl"))}

    @property
    def broken(self):
        return [tuple(row) for row in csv.reader(self.lines("error_links.log"))]

    def files(self, folder="pages"):
        found = (path for path in (self.path / folder).rglob("*") if path.is_file())
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in found}

    def bodies(self, folder="pages"):
        return sorted(self.files(folder).values())


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / "output")


@pytest.fixture
def spider(output):
    def make(*seeds, **options):
        usual = {"crawl_interval": 0, "crawl_timeout": 5, "thread_count": 4}
        return Spider(seeds, **{"output_directory": output.path} | usual | options)

    return make


@pytest.fixture
def crawl(spider):
    return lambda *seeds, **options: spider(*seeds, **options).run()


@pytest.fixture
def launch():
    """Starts the command, and ends it with the test."""
    started = []

    def start(*arguments, **options):
        command = [sys.executable, ROOT / "mini_spider.py", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        started.append(subprocess.Popen([*command, "--crawl-interval", "0"], **pipes | options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def command(launch):
    """Runs the command, and gives its status and what it printed."""

    def run(*arguments, **options):
        process = launch(*arguments, **options)
        printed = process.communicate(timeout=60)[0]
        return process.returncode, printed

    return run


@pytest.fixture(scope="session")
def _redis():
    with servers.Redis() as server:
        yield server


@pytest.fixture
def redis_server(_redis):
    """Empty, as an earlier test's site may have had the same port."""
    with redis.Redis.from_url(_redis.url) as client:
        client.flushall()
    return _redis


@pytest.fixture(scope="session")
def browser():
    path = servers.program("chromium")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)
