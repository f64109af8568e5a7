"""The parts of the manual that are made from the library itself."""

import importlib
from pathlib import Path

from sphinx.util.docutils import SphinxDirective

import skdiversity
from skdiversity.metrics import MEASURES

OUTPUTS = {"oracle": "right or wrong", "label": "labels", "proba": "probabilities"}


class MeasureTable(SphinxDirective):
    """``.. measure-table::`` lists the registry of measures."""

    def run(self):
        rows = [
            ["Measure", "Compares", "More diverse", "Range", "Pairwise", "Symmetric"]
        ]
        rows += [
            [
                f":func:`~skdiversity.metrics.{measure.name}`",
                OUTPUTS[measure.output],
                "higher" if measure.ascending else "lower",
                "{:.3g} to {:.3g}".format(*measure.range).replace("inf", "∞"),
                "yes" if measure.pairwise else "no",
                "yes" if measure.symmetric else "no",
            ]
            for measure in MEASURES.values()
        ]
        lines = [".. csv-table::", "   :header-rows: 1", ""]
        lines += ["   " + ", ".join(row) for row in rows]
        return self.parse_text_to_nodes("\n".join(lines))


def write_api_pages(app):
    """Write one page for each package, listing its ``__all__``."""
    folder = Path(app.srcdir) / "generated"
    folder.mkdir(exist_ok=True)
    for name in skdiversity.__all__:
        package = importlib.import_module(f"skdiversity.{name}")
        title = package.__name__
        public = [item for item in package.__all__ if callable(getattr(package, item))]
        lines = [title, "=" * len(title), "", f".. automodule:: {title}", ""]
        lines += [".. autosummary::", "   :toctree:", "   :nosignatures:", ""]
        lines += [f"   {item}" for item in public]
        if name == "metrics":
            lines += ["", ".. data:: MEASURES", ""]
            lines += [
                "   Each measure's :class:`Measure`, by name. See :doc:`/measures`."
            ]
        (folder / f"{title}.rst").write_text("\n".join(lines) + "\n")


def setup(app):
    app.add_directive("measure-table", MeasureTable)
    app.connect("config-inited", lambda app, config: write_api_pages(app))
    return {"parallel_read_safe": True}
