"""The private names that other packages may import from this one."""

from skdiversity.selection._blending.search import Blender, blended, score
from skdiversity.selection._fit_pool import check_fit_rows, planned_size
from skdiversity.selection._front import front_pairs
