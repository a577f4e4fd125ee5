"""The code in the docs and docstrings runs, and the docs' links lead somewhere."""

import doctest
import re
import shutil

import pytest
from matplotlib import pyplot

import arraywood
import arraywood.parity
from tests.helpers import DATA, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
# The one example on the performance page needs a cluster; the dask session covers it.
RUNNABLE = [p for p in PAGES if p.stem != "performance" and "```python" in p.read_text("utf-8")]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch):
    shutil.copytree(DATA, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(PYTHON_BLOCK.findall(page.read_text("utf-8"))), names)
    pyplot.close("all")
    assert len(names) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", [arraywood, arraywood.tree, arraywood.parity])
def test_public_names_are_in_the_reference_and_their_examples_hold(module):
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name in module.__all__:
        public = getattr(module, name)
        assert re.search(rf"`{name}\b", reference), name
        for parameter in public().get_params() if hasattr(public, "get_params") else []:
            assert re.search(rf"`{parameter}\b", reference), parameter
        examples = doctest.DocTestParser().get_doctest(
            public.__doc__, {name: public}, name, None, 0
        )
        assert doctest.DocTestRunner().run(examples).failed == 0
