"""Reports of every kind of model, as Chromium lays them out."""

import json
import re

import pytest
from gallery import HOSTILE_CLASSES, MARKUP, MODELS
from viewers import DESKTOP, PHONE, open_reports

EXPLAINED = ["counts", "rare_class", "many_classes", "many_targets", "long_names", "hostile_classes"]
REPORTS = [*MODELS, *(f"{name}_explained" for name in EXPLAINED)]


@pytest.fixture(scope="module")
def reports(gallery):
    return open_reports([*(gallery.export(name, ".html") for name in MODELS), *map(gallery.explain, EXPLAINED)])


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
@pytest.mark.parametrize("name", REPORTS)
def test_it_is_laid_out_without_flaws(reports, name, width):
    report = reports[name, width]
    assert report["flaws"] == []
    assert {"Learning curves", "How it was made"} <= report["cards"].keys()
    assert not re.search(r"\b(nan|inf)\b|\{\}", report["text"])


@pytest.mark.parametrize("name", REPORTS)
def test_it_is_small_and_loads_and_runs_nothing(gallery, reports, name):
    report = reports[name, DESKTOP]
    file = gallery.folder / f"{name}.html"
    assert file.stat().st_size < 500_000
    assert not {"script", "img", "link", "iframe", "a", "use", "image"} & set(report["tags"])
    assert not [own for own in report["attributes"] if own.startswith("on") or own in ("src", "href")]
    assert not re.search(r"url\(|@import", file.read_text())


@pytest.mark.parametrize(
    ("name", "card", "plots", "words"),
    [
        ("tested", "Score", 0, "A single member"),
        ("tested", "Learning curves", 1, "validation"),
        ("tested", "Error by ensemble size", 1, "120 test rows"),
        ("tested", "Predicted against actual", 1, "actual y"),
        ("merged", "Error by ensemble size", 1, "leaves the last ones out"),
        ("tuned", "Score", 0, "used for selecting"),
        ("tuned", "Error by ensemble size", 0, "only one member"),
        ("tuned", "Calibration", 1, "to which the spread was fitted"),
        ("alone", "Score", 0, "trained on these rows"),
        ("untrained", "Learning curves", 0, "No member"),
        ("half_patient", "Learning curves", 1, "and the others their last"),
        ("quantile", "Calibration", 1, "level of the quantile"),
        ("counts", "Score", 0, "always the mean rate"),
        ("two_classes", "Calibration", 1, "probability of yes"),
        ("two_classes", "Confusion matrix", 0, "weighted"),
        ("tested", "Score", 0, "A linear model"),
        ("alone", "Score", 0, "no rows were held out"),
        ("untrained", "Score", 0, "The ensemble is no better than a"),
        ("counts", "Lift", 1, "per unit of exposure"),
        ("rare_class", "Score", 0, "log_loss"),
        ("rare_class", "Precision against recall", 1, "y = fraud"),
        ("rare_class", "Actual against predicted, by feature", 5, "where missing"),
        ("rare_class_explained", "Importance", 0, "was trained on these rows"),
        ("rare_class_explained", "Partial dependence", 5, MARKUP[:10]),
        ("many_classes_explained", "Partial dependence", 2, "3 classes that move most"),
        ("many_classes", "Confusion matrix", 0, "9 commonest of 200"),
        ("multi_label", "By target", 0, "y2 = 1"),
        ("many_targets", "Predicted against actual", 6, "first 6 targets"),
        ("halving", "Leaderboard", 0, "40 trials"),
        ("halving", "Score against each setting", 4, "pruned"),
        ("crowd", "Learning curves", 1, "10,000 members"),
        ("crowded_sweep", "Score against each setting", 5, "weight_decay"),
    ],
)
def test_a_card_fits_its_model(reports, name, card, plots, words):
    found = reports[name, PHONE]["cards"][card]
    assert found["plots"] == plots
    assert words in found["text"]


def test_the_headline_is_the_models_score(gallery, reports):
    scores = json.loads(gallery.run("inspect", "tested.safetensors", "--json"))["evaluations"]["test"]
    text = reports["tested", DESKTOP]["cards"]["Score"]["text"]
    assert f"{scores['metrics']['rmse']:,.0f} rmse" in text
    assert f"{scores['mean_member']['rmse']:,.0f}" in text


def test_what_went_wrong_is_said_first(reports):
    assert "Members 1, 3, 5 and 7 diverged" in reports["diverged", PHONE]["text"][:300]
    assert "no scores" in reports["merged_blind", PHONE]["text"][:300]


def test_names_stay_text(reports):
    report = reports["hostile_classes", DESKTOP]
    for name in HOSTILE_CLASSES:
        assert name.replace("\n", "\\n") in report["cards"]["By class"]["text"]
    assert MARKUP in report["cards"]["How it was made"]["text"]
    assert "<b>it's $HOME" in report["cards"]["How it was made"]["text"]
    assert "Predicting <img src=x" in report["text"]


def test_it_follows_a_dark_theme(gallery, reports):
    dark = open_reports([gallery.folder / "tested.html"], "--blink-settings=preferredColorScheme=0")
    lightest = [max(map(int, re.findall(r"\d+", own["tested", PHONE]["background"]))) for own in (dark, reports)]
    assert lightest[0] < 50 < 200 < lightest[1]
