"""The private names that other packages may import from this one."""

from skdiversity.members._adapters import (
    adapter_of,
    check_is_ensemble,
    check_members_are_models,
    is_sampler,
    needs_held_out_rows,
    peel,
    regresses,
    selects_on_training_rows,
    transformers,
    unwrap,
)
from skdiversity.members._class_prior import shifted_mean
from skdiversity.members._families.boosters.base import booster_view, by_position
from skdiversity.members._families.boosters.voting_trees import VotingTrees
from skdiversity.members._families.models import check_are_fitted, natural_rule
from skdiversity.members._flatten import tree_members
from skdiversity.members._forest_nodes import (
    build_forest,
    class_prior,
    find_leaves,
    leaf_sizes,
    list_splits,
    read_nodes,
    underfit,
    value_range,
)
from skdiversity.members._hyperparameters import member_kinds
from skdiversity.members._leakage.cross_fitting import as_in_fit
from skdiversity.members._leakage.out_of_bag import left_out
from skdiversity.members._leakage.seen_rows import (
    check_refit_rows,
    holds_fitted,
    refitting,
    refuse_seen,
    thawed,
    why_seen,
    why_seen_frozen,
    why_seen_unlabelled,
)
from skdiversity.members._member_predictions import measure_of
from skdiversity.members._middle_step import up_to_ensemble
from skdiversity.members._mixin import (
    EnsembleMixin,
    MembersMixin,
    RegressorEnsembleMixin,
    SharesNativeBooster,
    combines_proba,
    inherit_input_tags,
)
from skdiversity.members._outputs import Member
from skdiversity.members._refit import refit_outdated
from skdiversity.members._wrappers import (
    decision_threshold,
    fitted_wrappers,
    is_calibrated,
    is_outdated,
    outdated,
    positive_class,
    transform_target,
)
