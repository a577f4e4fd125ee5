"""The kernels of `proximal`: all of its work that visits the rows.

========  ==========================================================================
rows      The loss and the probabilities of each row, and those that a step forecasts
updates   Two ways to keep a quadratic's slopes up to date while weights move
descent   Coordinate descent on that quadratic, with the penalty
========  ==========================================================================
"""
