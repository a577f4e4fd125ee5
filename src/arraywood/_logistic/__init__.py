"""The objective of logistic regression, and its solvers. They know nothing of scikit-learn."""
