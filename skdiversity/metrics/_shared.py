"""The private names that other packages may import from this one."""

from skdiversity.metrics._batches import measure_batches
from skdiversity.metrics._bits import pack_codes, popcount
from skdiversity.metrics._dissent import alpha_on_scale, dissent
from skdiversity.metrics._measure import (
    BY_TASK,
    REGISTRY,
    REGRESSION_MEASURES,
    forms_pairs,
    from_pairs,
    from_right_counts,
    measure_for,
    measure_matrix,
    measure_value,
    statistic_of,
)
from skdiversity.metrics._measures.genotype import INDICATORS, around_optima
from skdiversity.metrics._statistics import RightCounts
