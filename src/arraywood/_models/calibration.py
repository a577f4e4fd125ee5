"""The smooth maps from a forest's mean to its prediction. `ensemble._calibration` fits them.

A map also passes contributions on, by the rescale rule (Shrikumar, Greenside and Kundaje, 2017):
each step scales all parts by its own change in output over its change in input. If the parts of a
mean add up to 0.2, and the map turns that change into 0.3, then each part grows by half.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraywood._cart.criteria import output_slices
from arraywood._utils.arrays import Array

#: No probability is below this, so that none rounds to 0 or to 1.
LEAST_PROBABILITY = 1e-12


class NumberCalibration(NamedTuple):
    """A straight line, held within the targets' range. Each field is (outputs,)."""

    mean_centre: Array
    target_centre: Array
    slope: Array
    lowest: Array
    highest: Array

    def apply(self, means: Array) -> Array:
        """Return the predictions for (..., outputs) means."""
        on_line = self.target_centre + self.slope * (means - self.mean_centre)
        return np.minimum(np.maximum(on_line, self.lowest), self.highest)

    def rescale(self, baseline: Array, parts: Array) -> tuple[Array, Array]:
        """Turn a mean's (outputs,) baseline and (rows, features, outputs) parts into the map's."""
        change, start = parts.sum(axis=1), self.apply(baseline)
        end = self.apply(baseline + change)
        is_held = (end == self.lowest) | (end == self.highest)
        slope = np.where(is_held, _ratio(end - start, change, 0.0), self.slope)
        return start, parts * slope[:, None]


class ClassCalibration(NamedTuple):
    """Each output's probabilities become ``softmax(power * log(share + floor) + offset)``.

    The power sharpens or flattens, the floor says what a class that no tree chose is still worth,
    and the offsets mend a bias against some classes.
    """

    #: Each output's number of classes.
    widths: tuple[int, ...]
    #: These three are (stacked classes,). The first two are the same within an output.
    power: Array
    floor: Array
    offset: Array

    def apply(self, means: Array) -> Array:
        """Return the probabilities for (..., stacked classes) mean shares."""
        return self._softmax(means) * self.room + LEAST_PROBABILITY

    @property
    def room(self) -> Array:
        """The (stacked classes,) probability that is left once each class has its least."""
        return 1 - LEAST_PROBABILITY * np.repeat(self.widths, self.widths)

    def _softmax(self, means: Array) -> Array:
        scores = self.power * np.log(means + self.floor) + self.offset
        for classes in output_slices(self.widths):
            own = scores[..., classes]
            own[...] = np.exp(own - own.max(axis=-1, keepdims=True))
            own /= own.sum(axis=-1, keepdims=True)
        return np.asarray(scores)

    def rescale(self, baseline: Array, parts: Array) -> tuple[Array, Array]:
        """Do as `NumberCalibration.rescale`, for stacked classes."""
        means = np.maximum(baseline + parts.sum(axis=1), 0)
        to_scores = self.power / _logarithmic_mean(means + self.floor, baseline + self.floor)
        parts = parts * to_scores[:, None]
        # A probability changes by this times its logarithm's change, which is its score's change
        # less a term that all classes share. That term is whatever keeps their sum at 1.
        to_probability = _logarithmic_mean(self._softmax(means), self._softmax(baseline))[:, None]
        for classes in output_slices(self.widths):
            own = to_probability[..., classes]
            shared = (own * parts[..., classes]).sum(axis=2, keepdims=True)
            parts[..., classes] -= shared / own.sum(axis=2, keepdims=True)
        return self.apply(baseline), parts * to_probability * self.room


ForestCalibration: TypeAlias = NumberCalibration | ClassCalibration


def _logarithmic_mean(one: Array, other: Array) -> Array:
    """Return the change from one positive number to the other, over that of their logarithms."""
    low, high = np.minimum(one, other), np.maximum(one, other)
    return _ratio(high - low, np.log1p((high - low) / low), low)


def _ratio(numerator: Array, denominator: Array, otherwise: Any) -> Array:
    is_zero = denominator == 0
    return np.where(is_zero, otherwise, numerator / np.where(is_zero, 1, denominator))
