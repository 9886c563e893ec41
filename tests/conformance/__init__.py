"""Comparisons with real frameworks."""

import bench  # noqa: F401 (disables the frameworks' network requests before any is imported)
