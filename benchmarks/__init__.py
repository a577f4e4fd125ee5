"""Side-by-side measurements; run them with ``nox -s bench``."""
