"""Scrapes a shop whose list pages by POST: python catalogue.py URL -> shop/items/products.csv"""

import sys

from mini_spider import Spider

for page in Spider(sys.argv[1], output_directory="shop", follow_url="/list|/product/").pages():
    for card in page.each(".card"):
        page.follow(card.first("a::attr(href)"), meta={"price": card.first(".price")})
    if cursor := page.first(".more::attr(data-cursor)"):
        page.follow("/list", data={"cursor": cursor})
    if page.meta:
        page.emit({"name": page.first("h1"), "url": page.url, **page.meta}, "products")
