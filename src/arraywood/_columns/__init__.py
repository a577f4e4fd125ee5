"""Reading what users pass as X, y and weights. `schema` is what a fit learns of the columns."""
