"""Trees as arrays, knowing nothing of scikit-learn. ``docs/engine.md`` is the guided tour.

==============================  ========================================================
rules, draws, levels, criteria  All that decides a tree
thresholds                      Where a split lies between two values
ranks                           The training data as the engines read it
grow                            Draws the rows, calls an engine, and prunes
vectorised, compiled            The NumPy engine and the Numba engine
jobs, trials                    The work that both do, and what new kernels are checked on
tuning                          How work is shared out
trees, node_values, gains       Fitted trees
predict, quantiles, shapley     What fitted trees say about new rows
==============================  ========================================================
"""
