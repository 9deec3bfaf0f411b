"""[headers], seeds' passwords and cookies_file, each for its own hosts only."""

from crawl_thread import Crawl
from spider_base.errors import ConfigError
from spider_plugins import Options


def setup(spider: Crawl, options: Options) -> None:
    config, client = spider.config, spider.client
    client.seed_headers = config.sections.get("headers", {})
    for host, headers in config.named("headers").items():
        client.add_headers(host, headers)
    for origin, user_and_password in config.seeds.passwords.items():
        client.add_password(origin, user_and_password)
    if config.cookies_file and client.cookies:
        try:
            client.cookies.load(config.cookies_file)
        except ConfigError as error:
            raise config.error("cookies_file", error) from None
