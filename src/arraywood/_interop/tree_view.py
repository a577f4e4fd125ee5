"""One tree in the layout of scikit-learn's ``tree_``, for users and for the tools that read it."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn import get_config

from arraywood._cart.criteria import output_slices
from arraywood._cart.gains import cost_units, gains, importances
from arraywood._cart.node_values import ClassCounts
from arraywood._cart.predict import decision_paths, leaves, partial_dependence
from arraywood._cart.thresholds import as_in_sklearn
from arraywood._interop.sklearn_private import their_tree_class
from arraywood._models.trees import TreeModel
from arraywood._utils.arrays import Array, Matrix
from arraywood._utils.output import warn

_NO_CHILD = -1
_UNDEFINED = -2
_INSTEAD = "For Shapley values, call the model's own predict_contributions(X, as_explanation=True)"


class Misreading(NamedTuple):
    """Why shap would not read a model rightly from its nodes; and whether others would not."""

    reason: str
    misleads_all: bool

    @classmethod
    def of(cls, tree: TreeModel) -> "Misreading | None":
        """Return what stands in the way of a tree, or of its forest, if anything does."""
        model = tree.whole
        if tree.is_voter:
            return cls(f"The forest counts votes. {_INSTEAD}, after voting='soft' is set.", True)
        if model.schema.encoded:
            # Splits on levels are safe from other tools, since they have no threshold.
            has_codes = not (model.schema.has_only_numbers or len(model.trees.levels.keys))
            return cls(f"The model reads levels, dates or text. {_INSTEAD}.", has_codes)
        if model.classes is not None and model.n_outputs > 1:
            return cls(f"shap mixes up the outputs of a classifier. {_INSTEAD}.", False)
        if model.needs_float64:
            reason = "shap rounds X to float32, which cannot tell some splits' sides apart."
            return cls(f"{reason} {_INSTEAD}; or fit on X.astype('float32').", False)
        return None


class TreeView:
    """A read-only copy of one fitted tree, with the attributes of scikit-learn's ``Tree``.

    Nodes are in preorder, or in best-first order when ``max_leaf_nodes`` was set.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (node_count,)
        -1 for a leaf.
    feature, threshold : ndarray of shape (node_count,)
        -2 for a leaf. A split on a part of a date names the date's column.
    impurity, n_node_samples, weighted_n_node_samples : ndarray of shape (node_count,)
    missing_go_to_left : ndarray of shape (node_count,)
    split_kind : ndarray of shape (node_count,)
        -1 for a leaf, 0 for a split at a threshold, and 1 for one on levels.
    value : ndarray of shape (node_count, n_outputs, max_n_classes)
        Weighted class fractions, or for regression the predicted numbers.
    """

    @staticmethod
    def of(model: TreeModel) -> "TreeView":
        """Return the view of a model of one tree, which is built once."""
        return _VIEWS.get(model) or _VIEWS.setdefault(model, TreeView(model))

    def __init__(self, model: TreeModel) -> None:
        trees = self._trees = model.trees
        number = self._numbers = model.node_numbers
        values, node = trees.values, number.argsort()
        split, left = trees.is_split[node], trees.left[node]

        self._misreading = Misreading.of(model)
        self._schema, self.n_features = model.schema, model.schema.n_columns
        self.n_classes = np.array(values.widths, dtype=np.intp)
        self.n_outputs, self.max_n_classes = len(values.widths), max(values.widths)
        self.node_count = self.capacity = trees.n_nodes
        self.n_leaves = int(np.count_nonzero(~split))
        self.max_depth = len(trees.splits_by_depth)
        self.children_left = np.where(split, number[left], _NO_CHILD)
        self.children_right = np.where(split, number[left + split], _NO_CHILD)
        column = model.schema.columns_of(trees.feature[node])
        self.feature = np.where(split, column, _UNDEFINED).astype(np.intp)
        threshold = as_in_sklearn(trees.threshold[node], trees.margin_power[node])
        self._threshold = np.where(split, threshold, _UNDEFINED)
        self.split_kind = np.where(split, np.isnan(self._threshold), -1).astype(np.int8)
        self._missing_go_to_left = (trees.missing_left[node] & split).astype(np.uint8)
        self.impurity = values.impurities()[node]
        self.n_node_samples = trees.n_rows[node].astype(np.intp)
        self.weighted_n_node_samples = values.weight[node]

        self.value = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        predictions = values.predictions(node)
        for output, part in enumerate(output_slices(values.widths)):
            self.value[:, output, : values.widths[output]] = predictions[part].T
        if isinstance(values, ClassCounts):
            for value, chosen in zip(self.value.swapaxes(0, 1), values.choices(node), strict=True):
                # Other tools take the argmax, so a tie's winner gets the next float up.
                tie = (value.argmax(axis=1) != chosen).nonzero()[0]
                value[tie, chosen[tie]] = np.nextafter(value[tie, chosen[tie]], 2)

        # Writing to a copy would leave the model unchanged without a word.
        for array in vars(self).values():
            if isinstance(array, np.ndarray) and array is not number:
                array.flags.writeable = False

    @property
    def threshold(self) -> Array:
        """The (node_count,) thresholds. Splits on levels, or on parts of dates, have none."""
        if len(self._trees.levels.keys) or self._trees.n_features_read > self.n_features:
            raise ValueError(
                "This tree has categorical splits, or some on parts of dates, which no threshold "
                f"can represent. Use arraywood.format_tree, plot_tree or tree_rules. {_INSTEAD}."
            )
        return self._threshold

    @property
    def missing_go_to_left(self) -> Array:
        """The (node_count,) flags. A tool that predicts needs them, and one that draws does not."""
        if self._misreading and self._misreading.misleads_all:
            raise ValueError(
                "The nodes alone do not give this model's predictions, as its to_onnx() does. "
                f"{self._misreading.reason}"
            )
        return self._missing_go_to_left

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # shap takes only an instance of their class. Compiled code sees the true type, and refuses.
        return TreeView if self._misreading else their_tree_class()

    def __str__(self) -> str:
        # shap puts this into its error. `shap.Explainer` then swallows that error, so warn too.
        if self._misreading:
            warn(f"shap cannot read this model. {self._misreading.reason}")
            return f"a tree that shap would misread. {self._misreading.reason}"
        return repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (TreeView,), vars(self)

    def apply(self, X: Any) -> Array:
        """Return the (rows,) leaves that the rows of a numeric (rows, features) X reach."""
        return self._numbers.take(leaves(self._trees, self._checked(X))[0])

    def predict(self, X: Any) -> Array:
        """Return `value` at each row's leaf, without the output axis if there is one output."""
        value = self.value.take(self.apply(X), axis=0)
        return value[:, 0] if self.n_outputs == 1 else value

    def decision_path(self, X: Any) -> Matrix:
        """Return a sparse (rows, node_count) indicator of the nodes that each row passes."""
        passed = decision_paths(self._trees, self._checked(X), self._numbers)
        return preferred_sparse_type(passed)

    def compute_node_depths(self) -> Array:
        """Return the (node_count,) depths, counting the root as 1."""
        return self._trees.depths[self._numbers.argsort()] + 1

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """Return the (n_features,) impurity that each feature's splits remove."""
        trees = self._trees
        if normalize:
            return importances(trees, self._schema.column_of_feature)
        column = self._schema.columns_of(trees.feature)
        return np.bincount(column, gains(trees), self.n_features) * cost_units(trees)

    def compute_partial_dependence(self, X: Array, target_features: Array, out: Array) -> None:
        """Add to (points,) `out` the dependence on (points, n) values of (n,) features."""
        out += partial_dependence(self._trees, X, np.asarray(target_features))

    def _checked(self, X: Any) -> Matrix:
        X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        if X.ndim != 2 or X.shape[1] != self.n_features:
            raise ValueError(f"X must have shape (rows, {self.n_features}), not {X.shape}.")
        return self._schema.with_date_parts(X)


_VIEWS: WeakKeyDictionary[TreeModel, TreeView] = WeakKeyDictionary()


def preferred_sparse_type(matrix: Matrix) -> Matrix:
    """Return a CSR array as the type that scikit-learn's ``sparse_interface`` setting names."""
    is_matrix = get_config().get("sparse_interface") == "spmatrix"
    return sparse.csr_matrix(matrix) if is_matrix else matrix
