"""Run scikit-learn's shipped tests with our classes in place of theirs.

A case counts if it calls ``fit`` on one of our classes. Every counted case that fails must be
listed, with its reason, in ``upstream-failures.txt``; so must nothing else.
"""

import sys
from collections import Counter
from fnmatch import fnmatchcase
from functools import wraps
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.linear_model
import sklearn.tree

import arraywood

MODULES = [
    *(f"sklearn.tree.tests.test_{name}" for name in ("tree", "split", "export", "monotonic_tree")),
    "sklearn.ensemble.tests.test_forest",
    "sklearn.linear_model.tests.test_logistic",
]
REPLACED = [
    (theirs, getattr(ours, name))
    for theirs, ours in (
        (sklearn.tree, arraywood.tree),
        (sklearn.ensemble, arraywood.ensemble),
        (sklearn.linear_model, arraywood.linear_model),
    )
    for name in ours.__all__
    if isinstance(getattr(ours, name), type) and hasattr(theirs, name)
]
LISTED = Path(__file__).with_name("upstream-failures.txt")
#: 1.10 adds many tests of its own private encoding of levels, so there the list is the only bar.
LEAST_SHARE = 0.9 if sklearn.__version__.startswith("1.9.") else 0


class Tally:
    """A pytest plug-in that swaps the classes in and notes each counted case's outcome."""

    def __init__(self):
        self.outcomes, self.has_fitted = {}, False
        for module, ours in REPLACED:
            ours.fit = self._noting(ours.fit)
            setattr(module, ours.__name__, ours)

    def _noting(self, fit):
        @wraps(fit)
        def noted_fit(*args, **kwargs):
            self.has_fitted = True
            return fit(*args, **kwargs)

        return noted_fit

    def pytest_runtest_logstart(self):
        self.has_fitted = False

    def pytest_runtest_logreport(self, report):
        if self.has_fitted and report.when == "call" and not report.skipped:
            self.outcomes[report.nodeid.split("::")[-1]] = report


def listed_failures():
    """Return {pattern: kind of reason}, from lines of ``pattern | kind | reason``.

    A line that begins with a release, as in ``1.9: pattern``, holds only for that one.
    """
    release = ".".join(sklearn.__version__.split(".")[:2])
    lines = (line.removeprefix(f"{release}: ") for line in LISTED.read_text().splitlines())
    lines = [line for line in lines if line.startswith("test_")]
    fields = [[field.strip() for field in line.split(" | ")] for line in lines]
    return {pattern.replace("[", "[[]"): kind for pattern, kind, _ in fields}


def main():
    tally, listed = Tally(), listed_failures()
    options = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
    status = pytest.main(["--pyargs", *MODULES, *options, *sys.argv[1:]], plugins=[tally])
    failed = {name: report for name, report in tally.outcomes.items() if report.failed}
    kinds, unused = Counter(), set(listed)
    for name, report in failed.items():
        pattern = next((each for each in listed if fnmatchcase(name, each)), None)
        kinds[listed.get(pattern, "UNLISTED")] += 1
        unused.discard(pattern)
        if pattern is None:
            print(f"UNLISTED {name}: {' '.join(report.longrepr.reprcrash.message.split())[:200]}")
    for pattern in sorted(unused):
        print(f"LISTED, BUT DOES NOT FAIL {pattern}")
    n_cases = len(tally.outcomes)
    share = 1 - len(failed) / max(n_cases, 1)
    print(f"{n_cases - len(failed)} of {n_cases} cases that fit our classes pass ({share:.1%}).")
    print("The rest:", dict(kinds))
    has_run = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and n_cases > 0
    return 0 if has_run and share >= LEAST_SHARE and not kinds["UNLISTED"] and not unused else 1


if __name__ == "__main__":
    sys.exit(main())
