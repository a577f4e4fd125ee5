"""Sphinx's settings for the site. ``nox -s docs`` builds it."""

import re
import shutil
from pathlib import Path

import arraywood

ROOT = Path(__file__).parents[1]

project = "arraywood"
release = arraywood.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
templates_path = exclude_patterns = ["_templates"]
myst_heading_anchors = 3
# Quotes in docstrings are Python's.
smartquotes = False

html_theme = "furo"
html_title = f"arraywood {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False

default_role = "py:obj"
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

# The gallery runs an example from its own folder, and ours read data/ as from the clone's root.
examples = ROOT / "build" / "examples"
shutil.rmtree(examples, ignore_errors=True)
shutil.copytree(ROOT / "examples", examples)
shutil.copytree(ROOT / "data", examples / "data", ignore=shutil.ignore_patterns("README.md"))
sphinx_gallery_conf = {
    "examples_dirs": str(examples),
    "gallery_dirs": "examples",
    "filename_pattern": r"\.py",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),
    "download_all_examples": False,
    "min_reported_time": float("inf"),
    "show_signature": False,
    "write_computation_times": False,
}

#: Links that lead out of docs/ in the repository, and the pages that they mean on the site.
SITE_LINKS = {
    r"\]\(\.\./examples/(\w+)\.py\)": r"](examples/\1.rst)",
    r"\]\(\.\./data/README\.md\)": "](data.md)",
}


def relink(app, page, source):
    """Point a page's links at the site's own pages."""
    for link, on_site in SITE_LINKS.items():
        source[0] = re.sub(link, on_site, source[0])


def skip_inherited(app, kind, name, member, is_skipped, options):
    """Leave scikit-learn's own methods to its manual."""
    return (getattr(member, "__module__", None) or "").startswith("sklearn") or None


def setup(app):
    """Register the hooks above with Sphinx."""
    app.connect("source-read", relink)
    app.connect("autodoc-skip-member", skip_inherited)
