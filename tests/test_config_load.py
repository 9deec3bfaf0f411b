from contextlib import suppress
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from config_load import load_config, starter_conf
from mini_spider import ConfigError
from spider_base.config.conf_file import read_sections
from spider_base.config.seed_list import read_seeds
from spider_base.config.settings import SETTINGS

CLASSIC = """[spider]
url_list_file: ./urls.txt ; 种子文件路径
output_directory: ./抓取结果 ; 抓取结果存储目录
max_depth: 1 ; 最大抓取深度(种子为0级)
crawl_interval: 1 ; 抓取间隔. 单位: 秒
crawl_timeout: 2 ; 抓取超时. 单位: 秒
target_url: .*%20.(gif|png)$ ; 需要存储的目标网页URL pattern(正则表达式)
thread_count: 3 ; 抓取routine数
"""


def load(conf="[spider]", seeds="https://a.test/", **overrides):
    for name, content in (("spider.conf", conf), ("urls.txt", seeds)):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(Path("spider.conf"), settings=overrides)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gbk"])
def test_a_classic_conf_reads_the_same_however_it_is_saved(encoding, newline):
    config = load(CLASSIC.replace("\n", newline).encode(encoding))
    assert config.output_directory == Path("抓取结果")
    assert config.target_url.pattern == ".*%20.(gif|png)$"
    assert (config.max_depth, config.crawl_timeout, config.thread_count) == (1, 2, 3)


@pytest.mark.parametrize(("word", "encoding"), [("新闻", "gbk"), ("año", "cp1252")])
def test_an_encoding_in_doubt_counts_only_where_a_value_depends_on_it(word, encoding):
    assert load(f"[spider]\nmax_depth = 2 ; {word}".encode(encoding)).max_depth == 2
    assert load(seeds=f"a.test # {word}".encode(encoding)).seeds.urls
    for conf, seeds in (
        (f"[spider]\noutput_directory = {word}", "a.test"),
        (f"[spider]\n[login]\nfield.p = {word}", "a.test"),
        ("[spider]", f"https://a.test/{word}"),
    ):
        with pytest.raises(ConfigError, match="save it as UTF-8"):
            load(conf.encode(encoding), seeds.encode(encoding))


@pytest.mark.parametrize(
    "text",
    [
        'sep=;\r\nPages, 1.5 of them\r\n\r\nTitle;Address\r\n"a; b";{}\r\n"c\r\nd";{}\r\n;\r\n',
        "Our pages,,\n,,\nid,Image,URL\n1,http://b.test/i,{}\n2,,{}\nTotal,,",
        "Home\t{}\nShop\t{}",
        "Home, {}\nShop, {}",
        'url,title\n"{}","a\nb"\n{},c',
        "Pages to keep\nExported 2027-01-04\n\n{}\n{}",
    ],
)
def test_seeds_from_a_spreadsheet(text):
    urls = ["http://a.test/1", "http://a.test/2"]
    assert list(load(seeds=text.format(*urls)).seeds.urls) == urls


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Site,URL\nhttp://b.test/,https://a.test/"),
        ("a.txt", "Email,Web\nbob@mail.test,a.test"),
        ("a.txt", "Website,Logo URL\na.test,http://b.test/a.png"),
        ("a.csv", "https://a.test/,Home\nhttps://a.test/,Start"),
    ],
)
def test_the_seeds_column_is_told_from_its_neighbours(name, text):
    Path(name).write_text(text)
    assert list(load_config(settings={"url_list_file": name}).seeds.urls) == ["https://a.test/"]


def test_a_sites_column_beside_one_of_pages_is_in_doubt():
    with pytest.raises(ConfigError, match="several columns"):
        load(seeds="Domain,Landing page\na.test,http://a.test/sale")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ignore_urls = /tag/\n  max_depth = 1", "indented by mistake"),
        ("[login]\nurl = http://a.test/\nfield.u = me\n  field.p=x", "indented by mistake"),
        ("ignore_urls = /tag/ /author/", "each line is plain text"),
        ("ignore_urls =\n  - tag", "each line is plain text"),
        ("cookies_file = http://ann:s3cret@a.test/", "takes a path, not a URL$"),
    ],
)
def test_a_slip_that_would_pass_for_a_value_is_told(text, cause):
    Path("a.conf").write_text("[spider]\n" + text)
    with pytest.raises(ConfigError, match=cause):
        load_config(Path("a.conf"), ["http://a.test/"])


def test_list_items_may_look_like_keys_or_share_a_line():
    Path("a.conf").write_text("[spider]\nignore_urls = /a\n  format=rss\naction_links = quit, drop")
    config = load_config(Path("a.conf"), ["http://a.test/"])
    assert (config.ignore_urls, config.action_links) == (("/a", "format=rss"), ("quit", "drop"))


def test_a_column_of_bare_hosts_is_found_and_two_columns_are_in_doubt():
    assert list(load(seeds="Name;Web\nA Ltd.;a.test").seeds.urls) == ["https://a.test/"]
    with pytest.raises(ConfigError, match="several columns"):
        load(seeds="id,old,new\n1,http://a.test/,http://b.test/")


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ('Max_Depth = "3" ; three', "max_depth", 3),
        ("max_depth = 3;", "max_depth", 3),
        ("max_depth=3;深度", "max_depth", 3),
        ("max_depth：3 ；深度", "max_depth", 3),
        ("max-depth = 3  # three", "max_depth", 3),
        ("max_depth =", "max_depth", 100),
        ("max_time = 10m", "max_time", 600),
        ("max_file_size = 1.5 mb", "max_file_size", 1.5 * 2**20),
        ("obey_robots = OFF", "obey_robots", False),
        ("user_agent = 'Bot (a ; b)'", "user_agent", "Bot (a ; b)"),
        ("ignore_urls =\n  a ; why\n\n  b", "ignore_urls", ("a", "b")),
        ("job = WARM", "crawl_interval", 1),
        ("job = warm\ncrawl_interval = 2", "crawl_interval", 2),
        ("output_directory = o/{date}", "output_directory", Path(f"o/{date.today()}")),
    ],
)
def test_values_as_people_type_them(line, name, value):
    assert getattr(load(f"[Spider]\n{line}"), name) == value


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max_detph = 1", "max_detph: unknown setting; did you mean max_depth?"),
        ("thread_count = 0", "thread_count: must be 1 or more"),
        ("crawl_interval = 0,5", "crawl_interval: '0,5' is not a time"),
        ("crawl_timeout = 0", "crawl_timeout: must be more than 0"),
        ("target_url = *.png", "target_url: not a regular expression"),
        ("ignore_urls = *.pdf", "plain text"),
        ("scope = world", "scope: 'world' is not one of"),
        ("max_depth = 1\n  retries = 2", "indented by mistake"),
        ("retries = 1\nRetries = 2", "Retries: is set twice"),
        ("just words", "line 2: expected key = value"),
        ("user_agent = ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("strategy = focused", "topic"),
        ("url_list_file = nowhere", "url_list_file: there is no file nowhere"),
        ("[header]\na = b", "unknown section; did you mean headers?"),
        ("[headers]\nX Y = z", "not a header name"),
    ],
)
def test_an_error_names_file_key_and_cause(text, words):
    with pytest.raises(ConfigError) as caught:
        load(f"[spider]\n{text}")
    assert str(caught.value).startswith("spider.conf")
    assert words in str(caught.value)


def test_only_the_spider_section_has_comments_and_loses_case(monkeypatch):
    monkeypatch.setenv("WORD", "a ; b")
    config = load("[spider]\n[LOGIN]\nfield.Pass = x #1 ; ${WORD}")
    assert config.sections["login"] == {"field.Pass": "x #1 ; a ; b"}


def test_paths_start_at_the_conf_but_a_flags_start_here():
    Path("job").mkdir()
    Path("job/urls.txt").write_text("a.test")
    Path("job/c").write_text("[spider]\nstores = sqlite:///p.db")
    config = load_config(Path("job/c"), settings={"cookies_file": "jar"})
    assert (config.output_directory, config.cookies_file) == (Path("job/output"), Path("jar"))
    assert config.stores == (f"sqlite:///{Path('job/p.db')}",)


@pytest.mark.parametrize(
    ("line", "url"),
    [
        ("a.test", "https://a.test/"),
        ("a.test:8080/x", "http://a.test:8080/x"),
        ("a.test:443", "https://a.test/"),
        ("  HTTP://A.test/X#top ", "http://a.test/X"),
        ('"http://a.test/",', "http://a.test/"),
        ("http://a.test\tour shop", "http://a.test/"),
        ("http://a.test/p # ours", "http://a.test/p"),
        ("URL\nhttp://a.test/a,b;c", "http://a.test/a,b;c"),
        ("url,title\nhttp://a.test/a,Home", "http://a.test/a"),
        ("\u200bhttp://a.test/", "http://a.test/"),
        ("http://a.test/?to=http://b.test", "http://a.test/?to=http://b.test"),
        ("http://me:pw@例え.test/", "http://xn--r8jz45g.test/"),
    ],
)
def test_seeds_as_people_type_them(line, url):
    assert list(load(seeds=f"# sites\n\n{line}\n").seeds.urls) == [url]


@pytest.mark.parametrize(
    "line",
    ["ftp://me:hunter2@a.test/", "http://[", "no url", "./absent", "http://a.test/ http://b.test/"],
)
def test_a_bad_seed_is_named_by_its_line(line):
    with pytest.raises(ConfigError, match=r"urls\.txt, line 3") as caught:
        load(seeds=f"a.test\n\n{line}")
    assert "hunter2" not in str(caught.value)


def test_a_credential_for_unrelated_hosts_is_refused():
    conf = "[spider]\n[headers]\nAuthorization = x"
    assert "logout" in load(conf, "a.test\nwww.a.test\ndocs.a.test").action_links
    with pytest.raises(ConfigError, match=r"\[headers:HOST\]"):
        load(conf, "a.test\nb.test")


def test_only_settings_that_shape_the_crawl_change_its_shape():
    digest = load().digest()
    assert load(thread_count=2, max_pages=5).digest() == digest
    assert load(max_depth=2).digest() != digest != load(seeds="b.test").digest()
    login = "[spider]\n[login]\nfield.p = "
    assert load(login + "one").digest() == load(login + "two").digest()


def test_words_for_nothing_count_only_where_they_are_documented():
    assert load(target_url="local").target_url.pattern == "local"
    assert (load(stores=[]).stores, load("[spider]\nstores =").stores) == ((), ("files",))


def test_the_starter_conf_changes_no_default():
    plain, starter = load(), load(starter_conf())
    assert all(getattr(plain, name) == getattr(starter, name) for name in SETTINGS)


PIECES = [*SETTINGS, "[spider]", "[headers]", "[form:", "\n", "\n ", "=", ":", ";", '"', "${", "1"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)), st.text() | st.binary())
def test_any_conf_and_seed_list_load_or_give_a_config_error(pieces, seeds):
    for conf, lines in (("[spider]\n" + "".join(pieces), "a.test"), ("[spider]", seeds)):
        with suppress(ConfigError):
            assert load(conf, lines).seeds.urls


@pytest.mark.parametrize(
    ("section", "key", "is_secret"),
    [
        ("extract", "passage", False),
        ("extract", "password", False),
        ("form:trips", "field.passengers", False),
        ("plugin:mine", "bypass", False),
        ("plugin:mine", "db_pass", True),
        ("form:search", "field.Password", True),
    ],
)
def test_only_a_password_is_left_out_of_the_digest(section, key, is_secret):
    one, two = (load(f"[spider]\n[{section}]\n{key} = {value}") for value in ("first", "other"))
    assert (one.digest() == two.digest(), "first" in one.secrets()) == (is_secret, is_secret)


def test_no_seed_is_passed_over_as_a_title_or_a_comment():
    with pytest.raises(ConfigError, match=r"line 2: .*no such folder"):
        load(seeds="Our sites\npublik\na.test")
    assert len(load(seeds="id,url\n#1,http://a.test/\n#2,http://b.test/").seeds.urls) == 2


@pytest.mark.parametrize(
    "table",
    [
        "Company,Website,Profile\nA,a.test,https://c.test/a\nB,b.test,https://c.test/b",
        "Name,URL,Notes\nA,a.test,see below\nB,b.test,https://c.test/",
        "Status,URL\n#N/A,https://a.test/\n# Off,https://c.test/\n#REF!,https://b.test/",
        "#url,title\nhttps://a.test/,Home\nhttps://b.test/,About",
        "URL,Title,Note\nhttps://a.test/,Home\nhttps://b.test/,About,x",
    ],
)
def test_the_column_with_the_heading_holds_the_seeds(tmp_path, table):
    (path := tmp_path / "urls.csv").write_text(table)
    assert list(read_seeds(path).urls) == ["https://a.test/", "https://b.test/"]


def test_a_stray_quote_swallows_no_seed_in_silence(tmp_path):
    (path := tmp_path / "urls.tsv").write_text('URL\tTitle\na.test\t"Best\nb.test\t27" wide\n')
    with pytest.raises(ConfigError, match="line 2: a cell opens a quote"):
        read_seeds(path)


def test_an_apostrophe_may_end_a_url():
    seeds = load_config(seeds=["https://a.test/Truckin'", "'https://a.test/b'"]).seeds
    assert list(seeds.urls) == ["https://a.test/Truckin'", "https://a.test/b"]


def test_a_fields_name_may_hold_a_colon(tmp_path):
    (path := tmp_path / "a.conf").write_text("[form:a]\nfield.f:q = a:b\nfield.x: y = z")
    assert read_sections(path) == {"form:a": {"field.f:q": "a:b", "field.x": "y = z"}}


def test_a_row_that_may_be_a_hashtags_or_a_comment_is_in_doubt():
    with pytest.raises(ConfigError, match="line 3: is this row a comment"):
        load(seeds="Tag,URL\nnews,http://a.test/1\n#tea,http://a.test/2")
