"""The private names that other packages may import from this one."""

from skdiversity.compression._inputs import check_is_estimator
