"""Parts that know nothing of a running crawl: values, URLs, HTTP, markup and storage."""

VERSION = "1.0.0"
