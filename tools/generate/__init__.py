"""Generates the files that are derived from the op table."""
