"""Keeps the third-party packages that the benchmarks and the tests use from contacting any host."""

import os
import sys

DOWNLOAD_HINT = "is not in the Hugging Face cache; HF_HUB_OFFLINE=0 allows downloading it"


def disable_network_requests() -> None:
    """Must run before those packages are imported. Child processes inherit the variables."""
    os.environ.update(
        ORT_DISABLE_TELEMETRY="1",  # Also read by onnxruntime-genai.
        HF_HUB_DISABLE_TELEMETRY="1",
        RAY_USAGE_STATS_ENABLED="0",
        PIP_DISABLE_PIP_VERSION_CHECK="1",
    )
    os.environ.setdefault("HF_HUB_OFFLINE", "1")
    # Importing openvino sends a usage report, unless the import of this package fails.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
