"""The docs stay true: their table, their examples and their links."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mini_spider import Spider
from pages_save import file_name
from spider_base import VERSION
from spider_base.config.settings import JOBS, SETTINGS
from spider_base.plugin import Crawl, Results
from spider_base.urls import resolve
from spider_cli import flags

ROOT = Path(__file__).parent.parent
DOCS = {
    path: path.read_text("utf-8") for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
ALL = "\n".join(DOCS.values())


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", ALL)


def settings_table():
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    for name, setting in SETTINGS.items():
        default = f"`{setting.default.replace(VERSION, 'VERSION')}`" if setting.default else ""
        default += "".join(f"; {job} `{own[name]}`" for job, own in JOBS.items() if name in own)
        lines.append(f"| `{name}`{' †' * setting.restarts} | {default} | {setting.help} |")
    return "\n".join(lines)


def test_the_reference_table_matches_the_declarations():
    table = settings_table()
    assert table in DOCS[ROOT / "docs/configuration.md"], f"Put this in the doc:\n{table}"


@pytest.fixture
def project(monkeypatch):
    """A folder with all that the examples mention."""
    shutil.copytree(ROOT / "examples", "examples")
    Path("public").mkdir()
    Path("urls.txt").write_text("./examples/site")
    Path("spider.conf").write_text("[spider]")
    Path("words.py").write_text(next(code for code in blocks("python") if "words.py" in code))
    for name in re.findall(r"\$\{(\w+)\}", ALL):
        monkeypatch.setenv(name, "value")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.mark.parametrize("code", [code for code in blocks("python") if "words.py" not in code])
def test_python_examples_run(project, code):
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"http://site.localhost/brewing.html ['Brewing']" in printed


@pytest.mark.parametrize("conf", blocks("ini"))
def test_confs_load(project, conf):
    Path("spider.conf").write_text(conf, "utf-8")
    assert Spider.from_conf("spider.conf").config.seeds.folders


def test_the_plugin_example_does_what_it_says(project, output):
    Path("spider.conf").write_text(next(conf for conf in blocks("ini") if "words.py" in conf))
    Spider.from_conf("spider.conf").run()
    assert output.records["http://site.localhost/"]["mentions"] > 3


@pytest.mark.parametrize(
    "line", re.findall(r"(?m)(?:^|run: |[*\d]  )mini-spider (?!--init)(.*)", ALL)
)
def test_commands_are_understood(project, line):
    config, _ = flags.read(shlex.split(re.sub(r"/srv/\w+/", "", line), comments=True))
    assert config.seeds.urls


def test_file_names_are_as_documented():
    rows = re.findall(r"\| `(http\S+)` \| `(example\S+)` \|", DOCS[ROOT / "docs/output.md"])
    kinds = {"png": "image/png", "css": "text/css"}
    names = [file_name(resolve(url), kinds.get(url[-3:], "text/html")) for url, _ in rows]
    assert [re.sub(r"~\w{10}", "~HASH", name) for name in names] == [name for _, name in rows] != []


def test_links_between_the_docs_lead_somewhere():
    for path, text in DOCS.items():
        for target in re.findall(r"\]\(([^)#]+)", text):
            assert (path.parent / target).exists(), f"{path.name}: {target}"


@pytest.mark.parametrize("kind", [Spider, Results])
def test_every_public_member_of_the_interface_is_documented(kind):
    members = [*dir(Spider("a.test")), *Crawl.__annotations__] if kind is Spider else dir(kind)
    words = set(re.findall(r"[`.](\w+)", DOCS[ROOT / "docs/extending.md"]))
    assert [name for name in members if name[0] != "_" and name not in words] == []
