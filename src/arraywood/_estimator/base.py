"""The base of every estimator: installing a fitted model, storing it, and reporting progress."""

from abc import ABCMeta
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

from sklearn.base import BaseEstimator, ClassifierMixin

from arraywood._estimator.parameters import choice, one_of, parameter, with_parameters
from arraywood._interop.formats import State, migrated
from arraywood._interop.sklearn_private import (
    FIT_TIME_ATTRIBUTES,
    Hooks,
    fit_context,
    start_callbacks,
)
from arraywood._interop.state import model_of, state_of
from arraywood._models import Model
from arraywood._utils.arrays import Array, Matrix

#: Public attributes that users may set or delete, and which the model then follows.
_EDITABLE = ("classes_", "coef_", "intercept_", "feature_names_in_")
#: What a state holds in another form, or what ``estimators_`` and callbacks leave behind.
_NOT_STORED = ("_model", "coef_", "_members", *FIT_TIME_ATTRIBUTES)
#: Attributes that one fit may set and the next may not.
_OPTIONAL = (
    *("feature_names_in_", "loss_curve_", "_members"),
    *("oob_score_", "oob_decision_function_", "oob_prediction_"),
)

Fit = TypeVar("Fit", bound=Callable[..., Any])


def checks_parameters(fit: Fit) -> Fit:
    """Decorate ``fit``, to check the parameters and to tear callbacks down."""
    return fit_context(prefer_skip_nested_validation=True)(fit)


class FittedColumns:
    """The types of what a fit says of its columns. In `Estimator`, they would be parameters."""

    n_features_in_: int
    feature_names_in_: Array
    feature_kinds_: list[str] | None
    is_categorical_: Array | None
    categories_: list[Array | None] | None


@with_parameters
class Estimator(FittedColumns, Hooks, BaseEstimator, metaclass=ABCMeta):
    """Parameters, and once fitted an immutable model in ``_model``.

    A fit changes nothing until it calls `_install`, so one that fails leaves the last model whole.
    """

    _model_class: ClassVar[type[Model]]
    _parameter_constraints: ClassVar[dict[str, list[Any]]]
    _attributes = """
        n_features_in_ : int
            Number of columns.
        feature_names_in_ : ndarray of shape (n_features,)
            Only when X has column names that are all strings.
        feature_kinds_ : list of str, or None if all columns are numbers
            "number", "levels", "ordered", "date", "zoned date", "duration" or "time of day".
        is_categorical_ : ndarray of shape (n_features,) or None
            Which columns are categorical, if any is.
        categories_ : list or None
            The levels of each categorical column, and None for each other column.
    """

    categorical_features: Any = parameter(
        "from_dtype",
        [one_of("from_dtype"), "array-like", None],
        "The columns that hold levels: by default the categorical and text columns of a data "
        "frame, unless the text is numbers or dates, or a tree finds that the order of a category "
        "of many numbers matters. Or column names, indices, or a mask.",
    )
    handle_unknown: str = choice(
        ["ignore", "warn", "error"],
        "What a level that fit never saw does. If ignored, a tree sends it with the rare or the "
        "missing ones. In logistic regression it adds nothing to the scores, or without a penalty "
        "as much as the mean training row does. The warning and the error name the column and the "
        "value. 'error' also refuses a cell that cannot be read, in a column of numbers or dates "
        "that was text.",
    )

    def _install(self, model: Model, **reports: Any) -> None:
        """Take on a model, and attributes that only report on its fit, in a single step."""
        kept = {name: value for name, value in vars(self).items() if name not in _OPTIONAL}
        self.__dict__ = kept | _attributes_of(model) | reports

    def to_sklearn(self) -> Any:
        """Return this model as scikit-learn's fitted class."""
        raise NotImplementedError

    def _read(self, model: Model, X: Any) -> Matrix:
        """Return X as the (rows, features) numbers that a model takes."""
        return model.schema.read(X, type(self).__name__, self.handle_unknown)

    def _fitted(self) -> Model:
        """Return the fitted model, or raise NotFittedError."""
        raise NotImplementedError

    def _stored_model(self) -> Model | None:
        """Return the model that a pickle or a file is to hold, if there is one."""
        raise NotImplementedError

    if TYPE_CHECKING:

        def get_params(self, deep: bool = True) -> dict[str, Any]: ...

        def set_params(self, **params: Any) -> Self: ...

    else:  # If mypy saw this, it would let any name be assigned.

        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, value)
            if name in _EDITABLE and "_model" in vars(self):
                self.__dict__["_model"] = self._model.edited(name, value)

    def __delattr__(self, name: str) -> None:
        if name in _EDITABLE and name in vars(self):
            setattr(self, name, None)
        super().__delattr__(name)

    def __getstate__(self) -> State:
        model = self._stored_model()
        attributes = {name: value for name, value in vars(self).items() if name not in _NOT_STORED}
        return state_of(attributes, model)

    def __setstate__(self, state: State) -> None:
        state = migrated(state)
        # A parameter that is newer than the state gets its default.
        defaults = {each.name: each.default for each in fields(self)}
        self.__dict__.update(defaults | state["attributes"])
        if state["packed"]:
            has_classes = isinstance(self, ClassifierMixin)
            model = model_of(state, self._model_class, has_classes=has_classes)
            self.__dict__.update(_attributes_of(model))

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        copied.__dict__.update(vars(self))
        return copied


def _attributes_of(model: Model) -> dict[str, Any]:
    return {"_model": model} | model.attributes()


class Verbose(Protocol):
    """An estimator that can print its progress."""

    verbose: int


class Progress:
    """Reports the steps of one fit: trees of a forest, or iterations of a solver."""

    def __init__(
        self,
        estimator: Verbose,
        step_name: str,
        max_steps: int,
        X: Any,
        y: Any,
        sample_weight: Any,
        params: dict[str, Any],
    ) -> None:
        self._estimator, self._step_name = estimator, step_name
        self.n_steps = 0
        self._latest: Callable[[], dict[str, Any]] | None = None
        self._context, metadata = start_callbacks(estimator, max_steps, sample_weight, params)
        if self._context is not None:
            self._begin, self._end = (
                {"estimator": estimator, "X": X, "y": y, "metadata": each} for each in metadata
            )
            self._context.call_on_fit_task_begin(**self._begin)

    @property
    def is_watched(self) -> bool:
        """Whether the steps are printed, or shown to a callback."""
        return bool(self._estimator.verbose) or self._context is not None

    def start_from(self, model: Callable[[], Model]) -> None:
        """Say what the model is before the first step."""
        self._latest = lambda: _attributes_of(model())

    def say(self, message: str) -> None:
        """Print a line if the estimator is verbose."""
        if self._estimator.verbose:
            print(f"[{type(self._estimator).__name__}] {message}", flush=True)

    def step(self, model: Callable[[], Model]) -> bool:
        """Report a finished step, and return whether a callback asks to stop.

        `model` builds the model as of this step, for callbacks that score it.
        """
        self.n_steps += 1
        if self._context is None:
            return False
        task = self._context.subcontext(task_name=self._step_name)
        task.call_on_fit_task_begin(reconstruction_attributes=self._latest, **self._begin)
        self.start_from(model)
        return task.call_on_fit_task_end(reconstruction_attributes=self._latest, **self._end)

    def finish(self) -> None:
        """Report that the estimator is fitted."""
        if self._context is not None:
            self._context.call_on_fit_task_end(reconstruction_attributes={}, **self._end)
