"""The ``arraywood`` command."""

from arraywood.cli._main import main

__all__ = ["main"]
