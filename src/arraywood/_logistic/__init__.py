"""The objective of logistic regression, and its solvers. They know nothing of scikit-learn.

Read `objective`, then `newton`, which is the loop, and `duality`, which proves that it is over.
"""
