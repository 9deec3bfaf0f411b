"""Pages that need JavaScript, drawn in a browser that has no network of its own."""
