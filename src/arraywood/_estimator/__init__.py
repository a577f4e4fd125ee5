"""What the estimators share: declaring parameters, installing a fit, and the base of all trees."""
