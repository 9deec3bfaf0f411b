"""Flags -> Config. Every setting is a flag, made from its declaration."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from config_load import load_config, starter_conf
from spider_base import VERSION
from spider_base.config import readers
from spider_base.config.settings import JOBS, LISTS, SETTINGS, Config
from spider_base.errors import ConfigError

_HOST = re.compile(r"localhost\b|[\w-]+[.:][^\\]")  # The start of a URL.
_SWITCHES = [name for name, setting in SETTINGS.items() if setting.read is readers.switch]
GROUPS = {
    "the job": "job url_list_file site_url fresh",
    "what is crawled": """max_depth scope external ignore_urls follow_url drop_params skip_views
        action_links obey_robots sitemaps strategy topic""",
    "what is written": "output_directory target_url stores offline_copy keep_history format",
    "pace and limits": """crawl_interval thread_count host_threads max_rate max_pages max_time
        max_file_size url_table""",
    "requests": "user_agent cookies_file insecure_hosts crawl_timeout retries max_wait",
    "pages that need JavaScript": "render browser",
    "check and warm": "baseline update_baseline verify_cache",
}
# wget's flags, and what does the same here. Nothing means that it is the default.
WGET = {
    "-r --recursive -m --mirror -p --page-requisites -k --convert-links": "",
    "-E --adjust-extension -N --timestamping --continue -nc --no-clobber": "",
    "-l --level": "--max-depth N",
    "-np --no-parent": "--scope prefix",
    "-H --span-hosts": "--scope any",
    "-D --domains": "--scope domain, or --scope any with --follow-url PATTERN",
    "--accept-regex -I --include-directories": "--follow-url PATTERN",
    "--reject-regex": "--ignore-urls re:PATTERN",
    "-A --accept": "--target-url PATTERN",
    "-R --reject -X --exclude-directories --exclude-domains": "--ignore-urls TEXT",
    "-w --wait": "--crawl-interval SECONDS",
    "-T --timeout": "--crawl-timeout SECONDS",
    "-t --tries": "--retries N",
    "-i --input-file": "--url-list-file FILE",
    "-P --directory-prefix -O --output-document": "--output-directory FOLDER",
    "--limit-rate": "--max-rate 500KB",
    "--no-check-certificate": "--insecure-hosts HOST",
    "-U": "--user-agent TEXT",
    "--header": "a [headers] section in the conf",
    "--user --password --http-user --http-password": "a seed like https://USER:PASSWORD@HOST/",
    "--load-cookies": "--cookies-file FILE",
    "-e --execute": "--obey-robots no, in place of robots=off",
    "--spider": "--job check",
    "--warc-file": "--stores warc",
    "-nv --no-verbose": "--quiet",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mini-spider",
        usage="%(prog)s [-c spider.conf] [URL or FOLDER ...] [--setting VALUE ...]",
        description="Save a site to disk, check its links, or warm its cache.",
        epilog="Each setting is also a key of the conf, which a flag overrides.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("seeds", nargs="*", metavar="URL or FOLDER", help="seeds, in place of url_list_file")
    add("-c", "--conf", type=Path, metavar="FILE", help="the conf; without seeds, spider.conf")
    add("-q", "--quiet", action="store_true", help="print problems only")
    add("-v", "--version", action="version", version=f"mini_spider {VERSION}")
    add("--init", action="store_true", help="write a commented spider.conf and urls.txt here")
    add("--serve", action="store_true", help="serve the output folder's snapshot on this machine")
    add("--port", type=int, metavar="N", help="the port for --serve (8000, or a free one)")
    groups = {title: parser.add_argument_group(title) for title in GROUPS}
    for name, setting in SETTINGS.items():
        [group] = (groups[title] for title, names in GROUPS.items() if name in names.split())
        flag = "--" + name.replace("_", "-")
        text = f"{setting.help} ({setting.default or 'none'})".replace("%", "%%")
        if name in _SWITCHES:
            group.add_argument(flag, nargs="?", const="yes", metavar="yes|no", help=text)
        elif name in LISTS:
            group.add_argument(flag, action="append", metavar="ITEM", help=text + " Repeatable.")
        else:
            group.add_argument(flag, metavar="VALUE", help=text)
    return parser


def read(arguments: Sequence[str] | None) -> tuple[Config, argparse.Namespace]:
    """The configuration, and the flags that are no settings."""
    parser = _parser()
    options, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        flags = [each.partition("=")[0] for each in unknown if each.startswith("-")] or unknown
        raise ConfigError(". ".join(f"unknown flag {flag}{_advice(flag)}" for flag in flags))
    if re.match("https?:", str(options.conf)):
        raise ConfigError(f"-c names a conf, not a URL{_advice('--continue')}")
    if options.init:
        _write_starter(options.conf or Path("spider.conf"), options.seeds)
        parser.exit()
    given = {name: value for name in SETTINGS if (value := getattr(options, name)) is not None}
    for name in _SWITCHES:
        if any(mark in given.get(name, "") for mark in "./:"):  # A bare switch before a seed.
            options.seeds.append(given[name])
            given[name] = "yes"
    if options.seeds == ["-"]:
        given["url_list_file"] = options.seeds.pop()
    conf = options.conf
    if options.port is not None and not (options.serve and 0 <= options.port < 2**16):
        raise ConfigError("--port goes with --serve, and takes a number up to 65535")
    if options.serve:  # It needs no seed, and no conf.
        if options.seeds and (Path(options.seeds[0]).is_dir() or not _HOST.match(options.seeds[0])):
            given.setdefault("output_directory", options.seeds[0])
        conf = conf or next(Path().glob("spider.conf"), None)
        return load_config(conf, ["localhost"], given), options
    if not (conf or options.seeds or "url_list_file" in given):
        conf = Path("spider.conf")
        if not conf.exists():
            raise ConfigError("give a URL or -c spider.conf; --init writes a conf, and -h helps")
    return load_config(conf, options.seeds or None, given), options


def _advice(flag: str) -> str:
    for theirs, ours in WGET.items():
        if flag in theirs.split():
            return f"; for wget's {flag}, " + (f"use {ours}" if ours else "no flag is needed")
    if flag[2:] in JOBS:
        return f"; did you mean --job {flag[2:]}?"
    if re.fullmatch("-[rmpkEN]+", flag):
        return "; for wget's flags of these letters, none is needed"
    names = [name.replace("_", "-") for name in SETTINGS] + ["quiet", "conf", "serve", "init"]
    return readers.suggestion(flag.lstrip("-").replace("_", "-"), names).replace("mean ", "mean --")


def _write_starter(conf: Path, seeds: list[str]) -> None:
    if conf.exists():
        raise ConfigError(f"{conf} is there already, and was left as it is")
    urls = conf.with_name("urls.txt")
    lines = ["# One seed a line: a URL such as https://example.com/, or a folder such as ./public"]
    try:
        conf.write_text(starter_conf(), "utf-8")
        if not urls.exists():
            urls.write_text("\n".join(lines + seeds) + "\n", "utf-8")
    except OSError as error:
        raise ConfigError(f"cannot write {error.filename}: {error.strerror}") from None
    print(f"Wrote {conf}. Put your site's URL in {urls}, then run: mini-spider -c {conf}")
