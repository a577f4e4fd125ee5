"""Checking and encoding what users pass to an estimator."""
