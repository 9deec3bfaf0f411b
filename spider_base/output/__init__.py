"""What a crawl leaves behind: the folder, the crawl state, verdicts and the summary."""
