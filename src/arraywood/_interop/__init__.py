"""Fitted models in other forms: scikit-learn's, ONNX graphs, pickles and model files."""
