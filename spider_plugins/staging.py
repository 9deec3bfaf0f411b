"""site_url with a server as the seed: links to the server's own address stay on the site."""

from spider_base.plugin import Crawl, Link, Options, Page


def setup(spider: Crawl, options: Options) -> None:
    [home] = spider.config.seeds.homes.values()

    @spider.on_link
    def make_public(link: Link, page: Page) -> Link:
        url = home.in_public(link.url)
        return link if url == link.url else link.replace(url=url)
