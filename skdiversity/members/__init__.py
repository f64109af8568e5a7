"""Extract the members of any ensemble, combine their predictions, and export them."""

from skdiversity._core.storage import publish
from skdiversity._predictions import combine
from skdiversity.members import _families  # noqa: F401
from skdiversity.members._adapters import register_ensemble
from skdiversity.members._export import to_native, to_sklearn
from skdiversity.members._hyperparameters import member_genotypes
from skdiversity.members._leakage.out_of_bag import out_of_bag_mask
from skdiversity.members._member_predictions import (
    diversity,
    predict_members,
    predict_members_proba,
)
from skdiversity.members._members import Members, get_members

__all__ = [
    "Members",
    "combine",
    "diversity",
    "get_members",
    "member_genotypes",
    "out_of_bag_mask",
    "predict_members",
    "predict_members_proba",
    "register_ensemble",
    "to_native",
    "to_sklearn",
]

publish(globals())
