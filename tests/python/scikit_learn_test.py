import copy
import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from common import SMALL
from manyfit import EnsembleClassifier, EnsembleRegressor

# The default recipe, with networks that are quick to train.
QUICK = {"members": 2, "hidden": [32], "periodic": 2, "epochs": 40}
WEIGHTS_ARE_NOT_REPEATS = {
    "check_sample_weight_equivalence_on_dense_data": "Repeating a row changes the folds, the batches and the scaling."
}


@pytest.mark.filterwarnings("ignore::manyfit.Notice")
@parametrize_with_checks(
    [EnsembleRegressor(**QUICK), EnsembleClassifier(**QUICK)],
    expected_failed_checks=lambda _: WEIGHTS_ARE_NOT_REPEATS,
)
def test_check_estimator(estimator, check):
    check(estimator)


def test_pipeline_and_cross_validation_in_other_processes(line):
    pipeline = make_pipeline(StandardScaler(), EnsembleRegressor(**SMALL))
    scores = cross_val_score(pipeline, *line, cv=3)
    assert scores.min() > 0.97
    np.testing.assert_array_equal(cross_val_score(pipeline, *line, cv=3, n_jobs=2), scores)


def test_grid_search_sets_parameters(line):
    search = GridSearchCV(EnsembleRegressor(**SMALL), {"lr": [0, 0.02]}, cv=2).fit(*line)
    assert search.best_params_ == {"lr": 0.02}


def test_probabilities_follow_numpys_order_of_classes():
    X, y = load_iris(return_X_y=True)
    names = np.array(["9", "10", "100"])[y]  # the library sorts these as numbers
    probabilities = cross_val_predict(EnsembleClassifier(**SMALL), X, names, cv=3, method="predict_proba")
    assert np.mean(np.unique(names)[probabilities.argmax(axis=1)] == names) > 0.9


def test_weights_are_routed_through_a_pipeline(line):
    X, y = line
    y, weights = np.where(np.arange(300) < 100, 50, y), (np.arange(300) >= 100).astype(float)
    with sklearn.config_context(enable_metadata_routing=True):
        model = EnsembleRegressor(**SMALL | {"scale": "none"}).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(model).fit(X, y, sample_weight=weights)
    assert pipeline[-1].score(*line) > 0.97
    assert pipeline[-1].n_features_in_ == 3


@pytest.mark.parametrize("duplicate", [lambda model: pickle.loads(pickle.dumps(model)), copy.deepcopy])
def test_a_duplicate_is_the_same(duplicate, houses):
    X, y = houses.drop(columns="garden"), houses["garden"] == "yes"
    model = EnsembleClassifier(**SMALL).fit(X, y)
    again = duplicate(model)
    np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))
    assert again.predict(X).dtype == bool
    assert again.get_params() == model.get_params()
    assert again.members_.equals(model.members_)


def test_a_clone_is_not_fitted(line):
    fresh = clone(EnsembleRegressor(**SMALL).fit(*line))
    assert fresh.hidden == [16]
    with pytest.raises(NotFittedError):
        fresh.save("unused.safetensors")
    assert not hasattr(fresh, "members_")


def test_a_notebook_can_show_it(line):
    model = EnsembleRegressor(**SMALL)
    assert "EnsembleRegressor" in model._repr_html_()
    assert "members=4" in repr(model.fit(*line))
    assert "EnsembleRegressor" in model._repr_html_()
