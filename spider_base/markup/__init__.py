"""Pure functions of a body: its format, its links, its tree and its offline copy."""
