"""Data taken from pages. It is kept with each page's result, so it is written exactly once."""
