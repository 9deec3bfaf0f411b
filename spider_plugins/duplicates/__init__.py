"""Each page once: the ways in which a site gives one page many URLs."""
