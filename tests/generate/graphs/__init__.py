"""ONNX models with inputs and the outputs that they must give."""
