"""The tables of error, memory and bandwidth for the suites of quantised models."""

import math
from collections.abc import Mapping
from dataclasses import replace

from bench.report import Row, print_table_header, print_table_row

MAX_ERROR_RATIO = 2.0
"""Kiln's error may be this multiple of the most accurate baseline's on the same file."""
MAX_ERROR = 0.5
"""Applies instead where there is no such baseline."""


def compute_error_ratio(row: Row, baselines: list[str]) -> float | None:
    """Returns Kiln's error over the lowest among `baselines`, or None if either is missing."""
    errors = [
        result.error
        for name, result in row.results.items()
        if name in baselines and math.isfinite(result.error)
    ]
    return row.kiln_result.error / min(errors) if row.kiln_result and errors else None


def flag_inaccuracy(row: Row, baselines: list[str]) -> Row:
    """A NaN error counts as inaccurate."""
    if not row.kiln_result:
        return row
    ratio = compute_error_ratio(row, baselines)
    is_accurate = row.kiln_result.error <= MAX_ERROR if ratio is None else ratio <= MAX_ERROR_RATIO
    return replace(row, is_inaccurate=not is_accurate)


def select_last_rows(rows: list[Row]) -> list[Row]:
    """Returns each model's row at the last thread count, unless another one is inaccurate."""
    selected = {row.model: row for row in rows}
    return list((selected | {row.model: row for row in rows if row.is_inaccurate}).values())


def print_errors(rows: list[Row], engines: list[str], baselines: list[str]) -> None:
    print("\nRelative RMS error against the f32 model:")
    ratio_header = ["Kiln / lowest on the same file"] if baselines else []
    print_table_header("model", *engines, *ratio_header)
    for row in select_last_rows(rows):
        errors = row.format_results(engines, lambda result: f"{result.error:.2e}")
        ratio = compute_error_ratio(row, baselines)
        ratio_cell = "" if ratio is None else f"{ratio:.2f}"
        print_table_row(row.model, *errors, *[ratio_cell for _ in ratio_header])


def print_memory(rows: list[Row], engines: list[str]) -> None:
    print("\nPeak memory, MB:")
    print_table_header("model", *engines)
    for row in select_last_rows(rows):
        print_table_row(
            row.model, *row.format_results(engines, lambda result: f"{result.megabytes:.0f}")
        )


def format_bandwidth_fractions(row: Row, engines: list[str], min_seconds: float) -> list[str]:
    return row.format_results(engines, lambda result: f"{min_seconds / result.seconds:.0%}")


def print_bandwidths(
    rows: list[Row],
    engines: list[str],
    token_bytes: Mapping[str, int],
    bandwidths: Mapping[int, float],
) -> None:
    """`token_bytes` is by model, and `bandwidths` is in GB/s by thread count."""
    print("\nBytes of weights and cache per second, as a fraction of the memory bandwidth:")
    print_table_header("model", "threads", "MB per token", "bandwidth, GB/s", *engines)
    for row in rows:
        byte_count, bandwidth = token_bytes[row.model], bandwidths[row.threads]
        fractions = format_bandwidth_fractions(row, engines, byte_count / 1e9 / bandwidth)
        print_table_row(row.model, row.threads, f"{byte_count / 1e6:.0f}", bandwidth, *fractions)
