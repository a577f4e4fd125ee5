"""Progress of a long fit, for scikit-learn's callbacks and for ``verbose``."""

from collections.abc import Callable
from typing import Any

from arraywood._sklearn_private import callback_metadata, has_callbacks, start_callbacks


class Progress:
    """Reports the steps of one fit: trees of a forest, or iterations of a solver."""

    def __init__(
        self,
        estimator: Any,
        step_name: str,
        max_steps: int,
        X: Any,
        y: Any,
        sample_weight: Any,
        params: dict[str, Any],
    ) -> None:
        self._estimator, self._step_name = estimator, step_name
        self.n_steps = 0
        #: Makes the estimator a model as of the last step, if it is one yet.
        self.latest: Callable[[], dict[str, Any]] | None = None
        self._context = None
        if params or has_callbacks(estimator):
            self._begin, self._end = (
                {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
                for metadata in callback_metadata(estimator, sample_weight, params)
            )
            self._context = start_callbacks(estimator, max_steps)
            self._context.call_on_fit_task_begin(**self._begin)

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
        task.call_on_fit_task_begin(reconstruction_attributes=self.latest, **self._begin)
        self.latest = attributes
        return task.call_on_fit_task_end(reconstruction_attributes=attributes, **self._end)

    def finish(self) -> None:
        """Report that the estimator is fitted."""
        if self._context is not None:
            self._context.call_on_fit_task_end(reconstruction_attributes={}, **self._end)
