"""The private names that other packages may import from this one."""

from skdiversity.ensemble._base import DOCS, BasePool
from skdiversity.ensemble._distributions import sample_distributions
