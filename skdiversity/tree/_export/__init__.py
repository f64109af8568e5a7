"""Export a compact model to C and to ONNX."""
