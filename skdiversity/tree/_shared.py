"""The private names that other packages may import from this one."""

from skdiversity.tree._binning import Binned, bin_type, choose_cuts, fill_bins
from skdiversity.tree._boosting.booster import Booster
from skdiversity.tree._boosting.candidates import Candidates
from skdiversity.tree._boosting.losses import LogLoss, SquaredLoss, TweedieLoss
from skdiversity.tree._format.file import write_model
from skdiversity.tree._model.columns import (
    CATEGORY,
    NUMBER,
    UNSEEN,
    Column,
    Columns,
    as_table,
)
from skdiversity.tree._model.spelling import parses
from skdiversity.tree._model.trees import Tree
from skdiversity.tree._nodes import Nodes, round_down
from skdiversity.tree._packed import PackedTrees, are_trees
