"""The one HTTP part. Every workaround for requests and urllib3 is in here, with its reason."""
