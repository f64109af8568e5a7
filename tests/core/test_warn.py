import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import AdaBoostClassifier
from sklearn.pipeline import make_pipeline

from skdiversity.selection import EarlyExitClassifier


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_a_warning_points_at_the_users_call(wrap):
    model = wrap(EarlyExitClassifier(AdaBoostClassifier(n_estimators=5)))
    with pytest.warns(UserWarning, match="max_disagreement") as caught:
        model.fit(*load_iris(return_X_y=True))
    assert [warning.filename for warning in caught] == [__file__]
