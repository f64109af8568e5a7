"""Diversity measures and loss decompositions, computed from members' predictions."""

from skdiversity._core.storage import publish
from skdiversity.metrics._accumulator import DiversityAccumulator
from skdiversity.metrics._bias_variance import (
    BiasVarianceDiversity,
    bias_variance_diversity,
)
from skdiversity.metrics._dissent import row_disagreement
from skdiversity.metrics._good_bad import GoodBadDiversity, good_bad_diversity
from skdiversity.metrics._measure import (
    MEASURES,
    REGRESSION_MEASURES,
    Measure,
    get_measure,
    make_measure,
)
from skdiversity.metrics._measures.genotype import (
    genotype_diversity,
    local_genotype_diversity,
)
from skdiversity.metrics._tables import (
    PairCounts,
    coincidence_matrix,
    pair_counts,
    pairwise_diversity,
)

# The measures enter the registry in the order of these imports.
# isort: split
from skdiversity.metrics._measures.oracle_pairs import (
    compound_diversity,
    correlation,
    disagreement,
    double_fault,
    kappa,
    mutual_information,
    q_statistic,
    ratio_of_errors,
)
from skdiversity.metrics._measures.oracle_whole import (
    coincident_failure,
    difficulty,
    entropy,
    generalized_diversity,
    interrater_agreement,
    kohavi_wolpert,
)

# isort: split
from skdiversity.metrics._measures.effective import effective_members

# isort: split
from skdiversity.metrics._measures.label import (
    fleiss_kappa,
    krippendorff_alpha,
    label_disagreement,
    label_kappa,
    label_mutual_information,
    label_ratio_of_errors,
    vote_entropy,
)
from skdiversity.metrics._measures.proba import (
    ambiguity,
    jensen_shannon,
    proba_correlation,
)
from skdiversity.metrics._measures.regression import (
    error_correlation,
    error_covariance,
    regression_ambiguity,
    value_correlation,
)

__all__ = [
    "MEASURES",
    "REGRESSION_MEASURES",
    "BiasVarianceDiversity",
    "DiversityAccumulator",
    "GoodBadDiversity",
    "Measure",
    "PairCounts",
    "ambiguity",
    "bias_variance_diversity",
    "coincidence_matrix",
    "coincident_failure",
    "compound_diversity",
    "correlation",
    "difficulty",
    "disagreement",
    "double_fault",
    "effective_members",
    "entropy",
    "error_correlation",
    "error_covariance",
    "fleiss_kappa",
    "generalized_diversity",
    "genotype_diversity",
    "get_measure",
    "good_bad_diversity",
    "interrater_agreement",
    "jensen_shannon",
    "kappa",
    "kohavi_wolpert",
    "krippendorff_alpha",
    "label_disagreement",
    "label_kappa",
    "label_mutual_information",
    "label_ratio_of_errors",
    "local_genotype_diversity",
    "make_measure",
    "mutual_information",
    "pair_counts",
    "pairwise_diversity",
    "proba_correlation",
    "q_statistic",
    "ratio_of_errors",
    "regression_ambiguity",
    "row_disagreement",
    "value_correlation",
    "vote_entropy",
]

publish(globals())
