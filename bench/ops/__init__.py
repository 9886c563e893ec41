"""Benchmarks every op and type. docs/performance.md has the method."""
