"""Stores other than files."""
