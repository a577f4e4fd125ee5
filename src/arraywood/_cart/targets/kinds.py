"""The two kinds of target."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.targets.number_criteria import NUMBER_CRITERIA


def output_slices(widths: tuple[int, ...]) -> list[slice]:
    """Return where each output lies on an axis that stacks outputs of these widths."""
    ends = accumulate(widths)
    return [slice(end - size, end) for size, end in zip(widths, ends, strict=True)]


@dataclass(frozen=True, eq=False)
class Classes:
    """Each row's (outputs, rows) class index, each output's number of classes, and a criterion."""

    y: Array
    n_classes: tuple[int, ...]
    criterion: str

    @cached_property
    def outputs(self) -> list[slice]:
        """Where each output's classes lie when those of all outputs are stacked."""
        return output_slices(self.n_classes)

    @property
    def gain_exponent(self) -> int:
        """See `Numbers.gain_exponent`. The impurity of classes has no units."""
        return 0


@dataclass(frozen=True, eq=False)
class Numbers:
    """Each row's (outputs, rows) float64 targets, and a criterion."""

    y: Array
    criterion: str

    @cached_property
    def gain_exponent(self) -> int:
        """Gains of different nodes are compared in units of 2 to this power, lest they overflow."""
        return NUMBER_CRITERIA[self.criterion].power * int(np.frexp(np.ptp(self.y))[1])


Target: TypeAlias = Classes | Numbers
