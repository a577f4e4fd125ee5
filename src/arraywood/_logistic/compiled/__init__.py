"""The kernels of `proximal`: all of its work that visits the rows, in the order of a step.

===========  ========================================================================
data         The objective, and the products with its columns
rows         The loss, the probabilities and the residuals at some weights
working_set  The weights that the step may move
updates      Two ways to keep the slopes of the loss's quadratic up to date
quadratic    That quadratic with its penalty, and the unpenalised weights eliminated
descent      Coordinate descent on it, and conjugate gradients once that slows down
inverse      Their preconditioner, if a Hessian is stored
proof        The duality gap at the step's end
===========  ========================================================================
"""
