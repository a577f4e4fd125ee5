"""The weights that a step may move: those that are not zero, and those whose gradient is large."""

from typing import Self

import numpy as np

from arraywood._jit.intrinsics import inline
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Struct
from arraywood._logistic.compiled.rows import Fitted


class WorkingSet(Struct):
    """Some of a point's weights. Each has a *place* among them, in the order of the flat `W`."""

    point: Fitted
    #: These three are (scores, columns). The first is the loss's gradient where it was last seen.
    gradient: Buffer[float]
    is_member: Buffer[bool]
    is_in_hessian: Buffer[bool]
    #: Whether the gradient is to be taken afresh, at `point`.
    renews_gradient: bool = True
    #: A weight at zero joins if its gradient is over this share of its lasso. If many more than
    #: `least_admitted` would, and than there are members, the share is raised.
    admitted_share: float
    least_admitted: int
    #: Whether the stored Hessian has all that must be members. If so, its weights are the members.
    fits_hessian: bool = False

    size: int = 0
    #: How many values of Z the members' columns have in all.
    n_values: int = 0
    #: For each place: where its weight is in `W`, its column, and the first cell of its scores.
    index: Buffer[int]
    column: Buffer[int]
    first_cell: Buffer[int]

    @classmethod
    def room_for(cls, point: Fitted, admitted_share: float, least_admitted: int) -> Self:
        """Return an empty set, with room for all weights."""
        shape = np.asarray(point.W).shape
        index, column, first_cell = np.empty((3, shape[0] * shape[1]), np.int64)
        is_member, is_in_hessian = np.zeros((2, *shape), bool)
        return cls(
            point=point,
            gradient=np.zeros(shape),
            is_member=is_member,
            is_in_hessian=is_in_hessian,
            admitted_share=admitted_share,
            least_admitted=least_admitted,
            index=index,
            column=column,
            first_cell=first_cell,
        )


@inline
def _flag_members(working: WorkingSet, share: float) -> int:
    """Flag the weights that are not zero, or whose gradient is a share of the lasso; count them."""
    data, count = working.point.data, 0
    for k in range(data.n_scores):
        for column in range(len(data.lasso)):
            at, least = k * len(data.lasso) + column, share * (data.factor * data.lasso[column])
            is_member = (working.point.W[at] != 0) | (abs(working.gradient[at]) >= least)
            working.is_member[at] = is_member
            count += is_member
    return count


def choose(working: WorkingSet) -> None:
    """Choose the members, and give them their places."""
    data, share = working.point.data, working.admitted_share
    if working.renews_gradient:
        data.sums(working.point.residuals, working.gradient)
    n_used = _flag_members(working, 1e100)
    enough = n_used + max(n_used, working.least_admitted)
    while share < 1e100 and _flag_members(working, 1.5 * share) > enough:
        share *= 1.5
    _flag_members(working, share)
    n_lacking = 0
    for at in range(len(working.is_member)):
        n_lacking += working.is_member[at] > working.is_in_hessian[at]
    working.fits_hessian = n_lacking == 0
    working.size = working.n_values = 0
    for at in range(len(working.is_member)):
        if working.is_member[at] or (working.fits_hessian and working.is_in_hessian[at]):
            place, k, column = working.size, at // len(data.lasso), at % len(data.lasso)
            working.is_member[at], working.index[place], working.column[place] = True, at, column
            working.first_cell[place] = k * len(data.weight)
            working.size += 1
            working.n_values += data.span(column)[1]


CHOOSE = Kernel(choose)
