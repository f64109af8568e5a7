import copy
import pickle
import pickletools
from dataclasses import replace

from skdiversity.ensemble import DiversityBaggingClassifier
from skdiversity.metrics import MEASURES, _measure
from tests.estimators import small_data


def test_an_entry_is_stored_as_its_name_and_a_public_path():
    stored = pickle.dumps(MEASURES["kappa"])
    words = [word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)]
    assert words == ["skdiversity.metrics", "get_measure", "kappa"]
    assert pickle.loads(stored) is copy.deepcopy(MEASURES["kappa"]) is MEASURES["kappa"]


def test_a_stored_model_refits_after_its_measure_is_retitled(monkeypatch):
    X, y, _, _ = small_data()
    model = DiversityBaggingClassifier(n_estimators=3, measure=MEASURES["kappa"])
    stored = pickle.dumps(model.fit(X, y))
    retitled = replace(MEASURES["kappa"], title="Another title")
    monkeypatch.setitem(_measure.REGISTRY, "kappa", retitled)
    assert pickle.loads(stored).fit(X, y).measure.title == "Another title"


def test_an_altered_entry_does_not_pass_for_the_registered_one():
    altered = replace(MEASURES["kappa"], ascending=True)
    assert pickle.loads(pickle.dumps(altered)).ascending
