"""The reports in the output folder."""
