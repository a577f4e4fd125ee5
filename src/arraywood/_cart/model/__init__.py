"""Fitted trees. Nothing here knows how they were grown."""
