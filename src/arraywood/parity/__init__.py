"""Check a model against scikit-learn on your own data, and learn why any row differs."""

from arraywood.parity._check import assert_parity, cross_check
from arraywood.parity._equivalents import NoTwinError
from arraywood.parity._report import CAUSES, ParityReport

__all__ = ["CAUSES", "NoTwinError", "ParityReport", "assert_parity", "cross_check"]
