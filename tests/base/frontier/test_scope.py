import pytest

from config_load import load_config
from loopback import links, moved
from spider_base.config.settings import Policy
from spider_base.frontier.scope import Scope, is_trap
from spider_base.values import Task

SEED = "https://www.a.test/docs/intro"


def refusal(url, kind="page", **options):
    config = load_config(None, [SEED], options)
    return Scope(config, Policy()).admit(Task(SEED), kind, url).refusal


@pytest.mark.parametrize(
    ("url", "narrowest"),
    [
        ("http://a.test/docs/x", "prefix"),
        ("https://a.test/docs-old/?/docs/", "host"),
        ("https://img.a.test/", "domain"),
        ("https://nota.test/", "any"),
        ("https://a.test:8443/docs/", "any"),
    ],
)
def test_each_scope_holds_the_narrower_ones(url, narrowest):
    scopes = ["prefix", "host", "domain", "any"]
    assert [s for s in scopes if not refusal(url, scope=s)] == scopes[scopes.index(narrowest) :]


def test_a_folder_typed_without_its_slash_is_still_the_prefix(site, crawl):
    s = site({"/docs": moved("/docs/"), "/docs/": links("a", "/blog"), "*": "x"})
    crawl(s.url + "docs", scope="prefix")
    assert s.asked == ["/docs", "/docs/", "/docs/a"]


@pytest.mark.parametrize("seed", ["docs", "docs/", "v1/docs/"])
def test_a_site_that_spells_folders_without_a_slash_keeps_the_prefix(site, crawl, seed):
    folder = "/" + seed.rstrip("/")
    page = links(folder + "/a", folder + "-old", "/v1/blog")
    s = site({folder + "/": moved(folder, 308), "*": page})
    crawl(s.url + seed, scope="prefix")
    assert set(s.asked) == {"/" + seed, folder, folder + "/a"}


@pytest.mark.parametrize(
    ("entry", "ignored", "spared"),
    [
        ("es.a.test", "https://m.es.a.test/", "https://images.a.test/"),
        ("a.test", "https://a.test:81/", "https://a.test.org/"),
        ("print.php", "https://a.test/print.php?1", "https://a.test/sprint.php"),
        ("/标签/", "https://a.test/%E6%A0%87%E7%AD%BE/1", "https://a.test/1"),
    ],
)
def test_ignore_urls(entry, ignored, spared):
    found = [refusal(url, scope="any", ignore_urls=entry) for url in (ignored, spared)]
    assert found == ["ignore_urls", None]


@pytest.mark.parametrize(
    "target",
    ["logout", "a/Log_Out.php", "?do=delete&id=1", "deleteUser", "userDelete", "?_wpnonce=1"],
)
def test_links_that_act_are_skipped_with_credentials(target):
    url = "https://a.test/" + target
    assert (refusal(url), refusal(url, cookies_file="jar")) == (None, "action_links")


@pytest.mark.parametrize(
    "target", ["deleted-scenes", "how-to-delete-a-file", "delete.png", "blogout"]
)
def test_links_that_only_sound_like_actions_are_followed(target):
    assert refusal("https://a.test/" + target, cookies_file="jar") is None


def test_add_to_cart_is_always_skipped():
    assert refusal("https://a.test/?add-to-cart=7") == "action_links"


def test_traps_are_told_from_honest_repeats():
    traps = ["a/b/" * 5, "?" + "x=1&" * 5, "?next=%2525252525", "x" * 8000]
    honest = ["a/b/" * 4, "?t=1&t=2&t=3&t=4&t=5&t=6", "en/en/?q=100%25", "////a//b///", "?a&&&&&&b"]
    assert all(is_trap("http://a.test/" + target) for target in traps)
    assert not any(is_trap("http://a.test/" + target) for target in honest)


def test_a_trap_is_reported_with_its_source(site, crawl, output):
    s = site({"*": links("a/")})
    crawl(s.url)
    record = output.records[s.url + "a/" * 5]
    assert (record["reason"][:4], record["referrer"]) == ("trap", s.url + "a/" * 4)
