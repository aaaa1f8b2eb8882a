"""ONNX: the whole way from a user's columns to the prediction, in float64."""
