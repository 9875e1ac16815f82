"""A trained run as one ONNX file."""
