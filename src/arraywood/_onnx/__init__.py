"""Fitted models as ONNX graphs, which compute in float64 as the models do."""

from arraywood._onnx.logistic import logistic_graph
from arraywood._onnx.trees import trees_graph

__all__ = ["logistic_graph", "trees_graph"]
