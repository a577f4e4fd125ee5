"""Progress of a long fit, for scikit-learn's callbacks and for ``verbose``."""

from collections.abc import Callable
from typing import Any

from arraywood._sklearn_private import has_callbacks, start_callbacks


class Progress:
    """Reports the steps of one fit: trees of a forest, or iterations of a solver."""

    def __init__(self, estimator: Any, step_name: str, max_steps: int, **data: Any) -> None:
        self._estimator, self._step_name = estimator, step_name
        weight = data.pop("sample_weight")
        self._data = {**data, "metadata": None if weight is None else {"sample_weight": weight}}
        self.n_steps = 0
        #: Makes the estimator a model as of the last step, if it is one yet.
        self.latest: Callable[[], dict[str, Any]] | None = None
        self._context = None
        if has_callbacks(estimator):
            self._context = start_callbacks(estimator, max_steps)
            self._context.call_on_fit_task_begin(estimator=estimator, **self._data)

    def say(self, message: str) -> None:
        """Print a line if the estimator is verbose."""
        if self._estimator.verbose:
            print(f"[{type(self._estimator).__name__}] {message}", flush=True)

    def step(self, attributes: Callable[[], dict[str, Any]]) -> bool:
        """Report a finished step, and return whether a callback asks to stop.

        `attributes` makes the estimator a model as of this step, for callbacks that score it.
        """
        self.n_steps += 1
        if self._context is None:
            return False
        task = self._context.subcontext(task_name=self._step_name)
        hook = {"estimator": self._estimator, **self._data}
        task.call_on_fit_task_begin(reconstruction_attributes=self.latest, **hook)
        self.latest = attributes
        return task.call_on_fit_task_end(reconstruction_attributes=attributes, **hook)

    def finish(self) -> None:
        """Report that the estimator is fitted."""
        if self._context is not None:
            self._context.call_on_fit_task_end(
                estimator=self._estimator, reconstruction_attributes={}, **self._data
            )
