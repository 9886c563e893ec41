"""Formats the results of the op benchmark as Markdown tables."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from bench.ops.case_generator import SIZE_CLASSES
from bench.ops.implementations import BASELINES, BUILDER, FRONTENDS
from bench.report import print_table_header, print_table_row


@dataclass(frozen=True)
class Row:
    label: str
    description: str
    size_class: str
    is_fused: bool
    seconds: dict[str, float]
    """By implementation, for those whose output is correct."""
    memory_seconds: float

    @property
    def baseline_seconds(self) -> float:
        """The time of the fastest baseline, or 0 if none runs the case."""
        return min((time for name, time in self.seconds.items() if name in BASELINES), default=0)

    @property
    def slowest_frontend(self) -> str:
        return max(
            (name for name in self.seconds if name in FRONTENDS), key=self.seconds.__getitem__
        )

    def get_speedup(self, frontend: str) -> float:
        return self.baseline_seconds / self.seconds[frontend]

    def get_bandwidth_fraction(self, frontend: str) -> float:
        return self.memory_seconds / self.seconds[frontend]


def print_rows(rows: list[Row], implementations: list[str]) -> None:
    """Prints microseconds, sorted by ascending speedup of Kiln's slowest frontend."""
    print_table_header(
        "case", "inputs", *implementations, "speedup", "fraction of memory bandwidth"
    )
    for row in sorted(rows, key=lambda row: row.get_speedup(row.slowest_frontend)):
        frontend = row.slowest_frontend
        times = [
            f"{1e6 * row.seconds[name]:.2f}" if name in row.seconds else ""
            for name in implementations
        ]
        print_table_row(
            row.label,
            row.description,
            *times,
            f"{row.get_speedup(frontend):.2f}x",
            f"{row.get_bandwidth_fraction(frontend):.0%}",
        )


def format_mean_speedup(rows: Iterable[Row], frontend: str) -> str:
    speedups = [row.get_speedup(frontend) for row in rows]
    return f"{statistics.geometric_mean(speedups):.2f}x" if speedups else ""


def print_summary(rows: list[Row], frontends: list[str]) -> None:
    """Prints the geometric mean speedups, and the number of cases below 1x and 0.9x."""
    groups = {
        f"ops, {frontend}": (frontend, [row for row in rows if not row.is_fused])
        for frontend in frontends
    }
    for name in dict.fromkeys(row.label.split(" f32")[0] for row in rows if row.is_fused):
        groups[name] = BUILDER, [row for row in rows if row.is_fused and row.label.startswith(name)]
    groups["all fused"] = BUILDER, [row for row in rows if row.is_fused]
    print_table_header("", "cases", *SIZE_CLASSES, "all", "under 1x", "under 0.9x")
    for title, (frontend, group) in groups.items():
        group = [row for row in group if frontend in row.seconds]
        by_size = [
            format_mean_speedup((row for row in group if row.size_class == size_class), frontend)
            for size_class in SIZE_CLASSES
        ]
        slower_counts = [
            sum(row.get_speedup(frontend) < threshold for row in group) for threshold in (1, 0.9)
        ]
        print_table_row(
            title, len(group), *by_size, format_mean_speedup(group, frontend), *slower_counts
        )
