"""The parts of the manual that are made from the library itself."""

import importlib
from pathlib import Path

import skdiversity


def write_api_pages(app):
    """Write one page for each package, listing its ``__all__``."""
    folder = Path(app.srcdir) / "generated"
    folder.mkdir(exist_ok=True)
    for name in skdiversity.__all__:
        package = importlib.import_module(f"skdiversity.{name}")
        title = package.__name__
        public = [item for item in package.__all__ if callable(getattr(package, item))]
        if name == "compression":  # it is documented where it lives, in selection
            public.remove("ForestCompressor")
        lines = [title, "=" * len(title), "", f".. automodule:: {title}", ""]
        lines += [".. autosummary::", "   :toctree:", "   :nosignatures:", ""]
        lines += [f"   {item}" for item in public]
        if name == "metrics":
            for table, task in (("", "classifiers"), ("REGRESSION_", "regressors")):
                lines += ["", f".. data:: {table}MEASURES", ""]
                lines += [f"   Each :class:`Measure` for {task}: see :doc:`/measures`."]
        (folder / f"{title}.rst").write_text("\n".join(lines) + "\n")


def setup(app):
    app.connect("config-inited", lambda app, config: write_api_pages(app))
    return {"parallel_read_safe": True}
