"""Times single ops against ONNX Runtime and TensorFlow."""
