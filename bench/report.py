"""Formats benchmark results as Markdown tables and as a chart."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Result:
    """The measurements of one engine for one row."""

    samples: list[float]
    error: float
    """The relative RMS error against the reference."""
    megabytes: float
    note: str

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)


@dataclass(frozen=True)
class Row:
    model: str
    batch: int
    threads: int
    results: dict[str, Result]
    """By engine name. Engines that fail are omitted."""
    engines: tuple[str, ...]
    """The names of the engines that were tried."""
    peak_seconds: float | None = None
    """The time that the direct algorithm would take at the FMA peak."""
    is_inaccurate: bool = False
    """Whether Kiln's error is too high for its time to count."""

    @property
    def kiln_result(self) -> Result | None:
        return self.results.get("Kiln")

    @property
    def speedup(self) -> float | None:
        """None if Kiln fails or is inaccurate, or if every baseline fails."""
        baseline_times = [
            result.seconds for result in self.results.values() if result is not self.kiln_result
        ]
        if not self.kiln_result or self.is_inaccurate or not baseline_times:
            return None
        return min(baseline_times) / self.kiln_result.seconds

    def format_results(
        self, engines: list[str], format_result: Callable[[Result], str]
    ) -> list[str]:
        """Returns a cell for each of `engines`, which is empty for one that was not tried."""
        cells = dict.fromkeys(self.engines, "fails")
        cells |= {name: format_result(result) for name, result in self.results.items()}
        return [cells.get(name, "") for name in engines]


def print_table_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table_header(*cells: object) -> None:
    print()
    print_table_row(*cells)
    print_table_row(*["---"] * len(cells))


def format_time(result: Result) -> str:
    samples = result.samples * (2 if len(result.samples) == 1 else 1)  # quantiles() needs two.
    low, median, high = statistics.quantiles(samples, n=4)
    digits = 2 if median > 1e-3 else 3
    return f"{1e3 * median:.{digits}f} ±{(high - low) / 2 / median:.0%}{result.note}"


def print_times_header(engines: list[str], *extra_columns: str) -> None:
    print_table_header("model", "batch", "threads", *engines, "speedup", *extra_columns)


def print_times(row: Row, engines: list[str]) -> None:
    cells = row.format_results(engines, format_time)
    cells.append(f"{row.speedup:.2f}x" if row.speedup else "**inaccurate**" * row.is_inaccurate)
    if row.peak_seconds is not None:
        cells.append(f"{row.peak_seconds / row.kiln_result.seconds:.0%}" if row.kiln_result else "")
    print_table_row(row.model, row.batch, row.threads, *cells)


def print_summary(rows: list[Row]) -> None:
    speedups = [row.speedup for row in rows if row.speedup]
    print()
    if speedups:
        mean, minimum = statistics.geometric_mean(speedups), min(speedups)
        summary = f"geometric mean {mean:.2f}x, minimum {minimum:.2f}x"
        print(f"Speedup over the fastest baseline: {summary}.")
    if excluded_count := len(rows) - len(speedups):
        print(f"{excluded_count} of {len(rows)} rows have no speedup and are not counted.")


def print_error_and_memory(rows: list[Row], baseline: str) -> None:
    """Prints the error and memory of Kiln and `baseline` at the last thread count, and Kiln's
    speedup from the first thread count to the last.
    """
    print_table_header(
        "model", "batch", "error", f"{baseline}'s", "MB", f"{baseline}'s", "speedup from threads"
    )
    for model, batch in dict.fromkeys((row.model, row.batch) for row in rows):
        model_rows = [row for row in rows if (row.model, row.batch) == (model, batch)]
        results = [model_rows[-1].kiln_result, model_rows[-1].results.get(baseline)]
        errors = [f"{result.error:.1e}" if result else "" for result in results]
        sizes = [f"{result.megabytes:.0f}" if result else "" for result in results]
        first, last = model_rows[0].kiln_result, model_rows[-1].kiln_result
        scaling = f"{first.seconds / last.seconds:.2f}x" if first and last else ""
        print_table_row(model, batch, *errors, *sizes, scaling)


def plot_speedups(rows: list[Row], path: Path) -> None:
    from matplotlib import pyplot

    models = list(dict.fromkeys(row.model for row in rows))
    series = list(dict.fromkeys((row.batch, row.threads) for row in rows))
    figure, axes = pyplot.subplots(figsize=(8, 1 + 0.16 * len(rows)), layout="constrained")
    for i, (batch, threads) in enumerate(series):
        speedups = [
            row.speedup or 0 for row in rows if (row.batch, row.threads) == (batch, threads)
        ]
        bar_offsets = [n + (i + 0.5) * 0.8 / len(series) - 0.4 for n in range(len(models))]
        label = f"batch {batch}, {threads} thread" + "s" * (threads > 1)
        bars = axes.barh(
            bar_offsets, speedups, 0.8 / len(series), label=label, color=pyplot.cm.Paired(i)
        )
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(models)), models)
    axes.invert_yaxis()
    axes.set_xlabel("speedup over the fastest baseline")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with pyplot.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kiln"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
