"""The ops' reference cases, from NumPy and ONNX Runtime."""

import bench  # noqa: F401 (disables the frameworks' network requests before any is imported)
