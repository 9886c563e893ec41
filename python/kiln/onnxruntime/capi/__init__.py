"""The modules that programs import ONNX Runtime's exceptions from."""
