"""offline/: a copy of pages/ that opens from disk."""
