"""Inspect an ensemble: a report, plots, and pruning and compression curves."""

from skdiversity._core.storage import publish
from skdiversity.inspection._bias_variance import estimate_bias_variance_diversity
from skdiversity.inspection._compression_curve import (
    CompressionCurve,
    compression_curve,
)
from skdiversity.inspection._plot.accuracy_diversity import AccuracyDiversityDisplay
from skdiversity.inspection._plot.compression_curve import CompressionCurveDisplay
from skdiversity.inspection._plot.kappa_error import KappaErrorDisplay
from skdiversity.inspection._plot.matrix import DiversityMatrixDisplay
from skdiversity.inspection._plot.projection import ProjectionSpaceDisplay
from skdiversity.inspection._plot.pruning_curve import PruningCurveDisplay
from skdiversity.inspection._pruning_curve import PruningCurve, pruning_curve
from skdiversity.inspection._report.report import DiversityReport, diversity_report

__all__ = [
    "AccuracyDiversityDisplay",
    "CompressionCurve",
    "CompressionCurveDisplay",
    "DiversityMatrixDisplay",
    "DiversityReport",
    "KappaErrorDisplay",
    "ProjectionSpaceDisplay",
    "PruningCurve",
    "PruningCurveDisplay",
    "compression_curve",
    "diversity_report",
    "estimate_bias_variance_diversity",
    "pruning_curve",
]

publish(globals())
