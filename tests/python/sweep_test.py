import json

import numpy as np
import pytest
from sklearn.base import clone

import manyfit
from common import HOUSES
from manyfit import EnsembleRegressor, InputError

BASE = {"recipe": "plain", "hidden": [8], "epochs": 9, "folds": 2}


def test_the_leaderboard_is_the_commands(command):
    vary = {"lr": "log:1e-3:1e-1", "hidden": [[4], [8, 8]], "epochs": range(8, 10)}
    flags = ["--vary=lr=log:1e-3:1e-1", "--vary=hidden=4/8,8", "--vary=epochs=8/9", "--recipe=plain", "--trials=6"]
    trials = json.loads(command("sweep", HOUSES, "--target=price", "--json", *flags))["trials"]
    board = manyfit.sweep(HOUSES, target="price", vary=vary, trials=6, recipe="plain").leaderboard_

    assert list(board.index) == [1, 2, 3, 4, 5, 6]
    assert list(board["score"]) == [trial["score"] for trial in trials]
    assert list(board["hidden"]) == [tuple(trial["settings"]["hidden"]) for trial in trials]
    assert list(board["epochs_trained"]) == list(board["epochs"])
    assert board.attrs == {"search": "random", "metric": "rmse", "keep": "greedy", "scored_on": "valid"}


def test_an_estimator_with_vary_sweeps(line):
    model = manyfit.sweep(*line, vary={"lr": np.array([0, 0.05])}, keep="best", **BASE)
    assert list(model.leaderboard_["lr"]) == [0.05, 0]
    assert clone(model).fit(*line).leaderboard_.equals(model.leaderboard_)
    assert not hasattr(EnsembleRegressor(**BASE).fit(*line), "leaderboard_")


def test_a_flat_list_of_widths_is_a_choice_among_them(line):
    assert set(manyfit.sweep(*line, vary={"hidden": [4, 8]}, recipe="plain").leaderboard_["hidden"]) == {(4,), (8,)}


def test_pbt_keeps_its_lineage(line):
    board = manyfit.sweep(*line, vary={"lr": "log:1e-5:1e-1"}, search="pbt", trials=8, stages=3, **BASE).leaderboard_
    assert board["lineage"].map(len).max() > 1


def test_a_study_scores_batches_as_a_sweep_does(line):
    study = manyfit.Study(*line, keep="best", **BASE)
    first = study.run([{"lr": 0.001}, {"lr": 0.05}])
    with pytest.warns(manyfit.Notice, match="diverged"):
        second = study.run([{"lr": 1e6, "optimizer": "sgd", "hidden": [4, 4]}])
        model = study.finish()
    swept = manyfit.sweep(*line, vary={"lr": [0.001, 0.05]}, keep="best", **BASE)

    assert list(first["score"]) == list(swept.leaderboard_.sort_values("trial")["score"])
    assert np.isnan(second.loc[2, "score"])
    assert list(model.leaderboard_["trial"]) == [1, 0, 2]
    np.testing.assert_array_equal(model.predict(line[0]), swept.predict(line[0]))
    with pytest.raises(InputError, match="finished"):
        study.run([{"lr": 0.1}])


def test_ask_gives_what_run_takes(line):
    study = manyfit.Study(*line, vary={"lr": "log:1e-3:1e-1", "width": "4:9", "activation": ["relu", "tanh"]}, **BASE)
    proposals = study.ask(3) + study.ask(2)
    assert len({proposal["lr"] for proposal in proposals}) == 5
    assert study.run(proposals)[["lr", "width", "activation"]].to_dict("records") == proposals


@pytest.mark.parametrize(
    ("proposals", "message"),
    [([{"rate": 1}], "rate"), ([{"lr": -1}], "lr must be"), ({"lr": 1}, "list of one or more")],
)
def test_a_refused_batch_leaves_the_study_whole(proposals, message, line):
    study = manyfit.Study(*line, **BASE)
    with pytest.raises(InputError, match=message):
        study.run(proposals)
    assert list(study.run([{"lr": 0.01}]).index) == [0]
