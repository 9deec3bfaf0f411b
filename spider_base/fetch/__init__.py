"""From a request to a body: the Fetchers for HTTP and folders, and downloads."""
