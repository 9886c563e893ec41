"""Runs named checks, and counts their outcomes."""

import argparse
import os
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from bench import ModelNotFoundError


def run_check(check):
    """Returns the outcome and its details. `check` returns its measurements, or raises."""
    try:
        return "passed", check()
    except ModelNotFoundError as reason:
        return "skipped", reason
    except Exception:
        return "failed", traceback.format_exc()


def run_checks(list_checks):
    """`list_checks` takes the directory of published models, and yields (name, check) pairs."""
    parser = argparse.ArgumentParser("./dev conformance")
    parser.add_argument("--models", type=Path, help="a directory of published models")
    parser.add_argument("--only", default="", help="only the checks whose names contain this")
    arguments = parser.parse_args()

    counts = Counter()
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["KILN_CACHE_DIR"] = cache_directory
        for name, check in list_checks(arguments.models):
            if arguments.only.lower() in name.lower():
                outcome, detail = run_check(check)
                counts[outcome] += 1
                print(f"{outcome:8} {name}: {detail}", flush=True)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    sys.exit(counts["failed"] > 0)
