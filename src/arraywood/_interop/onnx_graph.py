"""Writing an ONNX graph one operator at a time, from its inputs to its labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np

from arraywood import __version__
from arraywood._utils.arrays import Array

ML = "ai.onnx.ml"
_OPSETS = {"": 20, ML: 4}
_IR_VERSION = 9
#: Protocol Buffers cannot hold more.
_MAX_BYTES = 2**31 - 1


class Graph:
    """A graph under construction. A value is its name; an array stands for a constant."""

    def __init__(self) -> None:
        try:
            import onnx
        except ImportError:
            raise ImportError(
                'to_onnx needs the onnx package. Install it with: python -m pip install ".[onnx]"'
            ) from None
        self._onnx = onnx
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._constants: list[Any] = []
        self._numbers = count()

    def _new_name(self) -> str:
        return f"arraywood/{next(self._numbers)}"

    def _described(self, name: str, dtype: Any, shape: tuple[int, ...], text: str = "") -> Any:
        kind = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._onnx.helper.make_tensor_value_info(name, kind, ["rows", *shape], text)

    def input(self, name: str, dtype: Any, shape: tuple[int, ...], text: str) -> str:
        """Declare an input of shape (rows, *shape)."""
        self._inputs.append(self._described(name, dtype, shape, text))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...]) -> None:
        """Declare an output of shape (rows, *shape)."""
        while any(name == each.name for each in self._inputs):
            name += "_"
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._described(name, dtype, shape))

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Apply an operator, and return its result."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = self._onnx.numpy_helper.from_array(value)
        result = self._new_name()
        self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), self._new_name()
        array = array.astype(np.int64) if array.dtype.kind in "iu" else array
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def for_each_column(self, table: Array, body: Callable[[str], str]) -> str:
        """Return the (rows, columns) results of a loop over a float64 table's columns.

        `body` adds the operators that turn one column into a float64 value of shape (rows,).
        """
        helper, outer, self._nodes = self._onnx.helper, self._nodes, []
        column = self._new_name()
        ends = [
            [helper.make_tensor_value_info(name, self._onnx.TensorProto.DOUBLE, None)]
            for name in (column, body(column))
        ]
        loop, self._nodes = helper.make_graph(self._nodes, "one column", *ends), outer
        return self.add("Transpose", self.add("Scan", table.T, body=loop, num_scan_inputs=1))

    def cast(self, value: str, dtype: Any) -> str:
        """Convert a value to a NumPy type."""
        return self.add(
            "Cast", value, to=self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )

    def refusing(self, value: str, is_bad: str, reason: str) -> str:
        """Return a float64 value, or make the run fail if any of the like-shaped flags is set.

        ONNX has no assertion. But an index out of range is an error, which quotes the node's name.
        """
        index = self.cast(is_bad, np.int64)
        return self.add("Add", value, self.add("Gather", np.zeros(1), index, name=reason))

    def label_output(self, name: str, classes: Array, choice: str) -> None:
        """Declare the (rows,) labels of (rows,) class indices as an output."""
        labels = np.array(classes.tolist())
        is_text = labels.dtype.kind == "U"
        if classes.dtype.kind in "MmS" or not (is_text or labels.dtype.kind in "bif"):
            raise ValueError(
                f"ONNX has no type for labels like {classes[0]!r}. Fit on text or on numbers."
            )
        labels = labels.astype(object) if is_text else labels
        self.output(name, self.add("Gather", labels, choice), labels.dtype, ())

    def finished(self, name: str) -> Any:
        """Return the ``onnx.ModelProto``."""
        helper = self._onnx.helper
        if sum(each.ByteSize() for each in self._nodes + self._constants) > _MAX_BYTES:
            raise ValueError("This model is larger than the 2 GB that an ONNX file can hold.")
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="arraywood",
            producer_version=__version__,
        )


@dataclass(frozen=True)
class Number:
    """A float64 value of a graph, with the arithmetic of an array."""

    graph: Graph
    name: str

    def _apply(self, operator: str, *others: "Number | float | Array") -> "Number":
        inputs = (
            each.name if isinstance(each, Number) else np.asarray(each, float) for each in others
        )
        return Number(self.graph, self.graph.add(operator, self.name, *inputs))

    __add__, __sub__ = partialmethod(_apply, "Add"), partialmethod(_apply, "Sub")
    __mul__, __truediv__ = partialmethod(_apply, "Mul"), partialmethod(_apply, "Div")
    floor = partialmethod(_apply, "Floor")
