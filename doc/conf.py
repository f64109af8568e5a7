"""Build the manual: python -m sphinx -W doc doc/_build/html."""

import sys
from pathlib import Path

import skdiversity

sys.path.insert(0, str(Path(__file__).parent / "sphinxext"))

project = "skdiversity"
copyright = "2026, the skdiversity developers"
release = skdiversity.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.doctest",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
    "from_the_code",
]
exclude_patterns = ["_build", "examples", "templates"]
templates_path = ["templates"]
default_role = "literal"

toc_object_entries_show_parents = "hide"
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_title = "skdiversity"
html_show_sourcelink = False
html_theme_options = {"show_toc_level": 2, "navigation_with_keys": False}
