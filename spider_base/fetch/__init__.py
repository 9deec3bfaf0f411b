"""From a request to a body: the Fetcher interface, HTTP, folders and downloads."""
