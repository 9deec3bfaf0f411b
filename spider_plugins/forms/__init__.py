"""Logins and search forms, filled in as a browser would."""
