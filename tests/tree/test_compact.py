"""CompactModel's predictions, against the obvious way to compute them."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context

from skdiversity.tree import CompactModel
from skdiversity.tree._format.file import write_model
from skdiversity.tree._model.columns import Columns
from skdiversity.tree._model.trees import Condition, Tree
from tests.tree.models import RECIPES, case, expected


@pytest.mark.parametrize("name", RECIPES)
def test_blocks_and_single_rows_give_the_naive_answer(name):
    (model, X, _), (answers, table) = case(name), expected(name)
    assert_array_equal(model.predict(X), answers, strict=True)
    for rows in (slice(0), slice(1), slice(5, 11), slice(20, 27), slice(257)):
        assert_array_equal(model.predict(X[rows]), answers[rows])
    if "classes" in RECIPES[name]:
        assert_allclose(model.predict_proba(X), table, rtol=1e-12)
        assert_array_equal(model.classes_, RECIPES[name]["classes"], strict=True)
    else:
        assert not hasattr(model, "predict_proba")
        assert not hasattr(model, "classes_")


@pytest.mark.parametrize("name", ["binary", "sparse classes"])
def test_threads_and_batches_change_nothing(name):
    model, X, _ = case(name)
    with config_context(working_memory=0.002):
        batched = model.predict_proba(X, n_jobs=2)
    assert_array_equal(batched, model.predict_proba(X))


def test_decision_function_is_positive_where_the_second_class_is_predicted():
    model, X, scores = case("binary")
    assert_array_equal(model.decision_function(X), scores[:, 0] + 0.75)
    assert_array_equal(model.decision_function(X) > 0, model.predict(X) == "yes")
    model, X, scores = case("dense classes")
    assert_array_equal(model.decision_function(X), scores)


def test_every_layout_of_numbers_gives_the_same_answer():
    (model, X, _), (answers, _) = case("bounded"), expected("bounded")
    with np.errstate(over="ignore"):
        single = X.astype(np.float32)
    for other in (
        single,
        np.asfortranarray(X),
        X.astype(">f8"),
        X.tolist(),
        scipy.sparse.coo_matrix(X),
        scipy.sparse.csc_array(X),
        np.ma.array(np.where(np.isnan(X), 5, X), mask=np.isnan(X)),
    ):
        assert_array_equal(model.predict(other), answers)


def test_a_model_by_hand():
    columns = Columns.from_data(np.zeros((1, 2)))
    conditions = [Condition(1, 2.5), Condition(0, 0.0, missing_right=True)]
    tree = Tree([0, 0], conditions, np.array([[-1], [4], [2]]), 0.5)
    constant = Tree([], [], np.array([[3]]), 2.0)
    model = CompactModel(write_model(columns, [tree, constant], 4.0))
    X = [[0, 2.5], [1, 2.5], [np.nan, np.nan], [0, 3]]
    assert model.predict(X).tolist() == [9.5, 11, 11, 12]
    assert (model.n_trees, model.n_leaves, model.n_features_in_) == (1, 3, 2)
    assert repr(model).startswith("<CompactModel: 1 trees, 3 leaves, ")


def test_a_pickle_holds_the_file_and_checks_it():
    model, X, _ = case("large")
    answers = model.predict(X)
    stored = pickle.dumps(model)
    assert len(stored) < len(model.to_bytes()) + 200
    assert_array_equal(pickle.loads(stored).predict(X), answers)
    assert copy.deepcopy(model).to_bytes() == model.to_bytes()
    with pytest.raises(ValueError, match="checksum"):
        pickle.loads(stored.replace(model.to_bytes()[50:60], bytes(10)))
