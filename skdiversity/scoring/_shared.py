"""The private names that other packages may import from this one."""

from skdiversity.scoring._comparison import (
    ALPHA,
    CLEAR,
    LIKELY,
    Estimate,
    share_interval,
    sign_test,
    student_margin,
    student_tail,
)
from skdiversity.scoring._formulas import recognise
from skdiversity.scoring._metric import (
    Metric,
    get_metrics,
    named_scorers,
    task_of,
)
from skdiversity.scoring._scorer import score_name
from skdiversity.scoring._size import smallest_size
