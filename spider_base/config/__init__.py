"""The settings, and the files and values that people write them in."""
