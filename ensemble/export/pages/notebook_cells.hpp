// The cells that are the same for all models. They get users' text only from the model, as they run.
#pragma once

namespace manyfit::pages::cells {

inline constexpr const char* kImports = R"py(import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import manyfit

plt.rcParams.update({"figure.figsize": (6.5, 3.6), "figure.constrained_layout.use": True})
plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False}))py";

inline constexpr const char* kLoad = R"py(model = manyfit.load(MODEL)
members = model.members_
predicting = members.index[members["share"] > 0]
print(f"{len(predicting)} of {len(members)} members predict", ", ".join(map(repr, model.targets_[:5]))))py";

inline constexpr const char* kScores = R"py(evaluations = model.inspect()["evaluations"]
for rows, scores in evaluations.items():
    flattered = " (used for selecting, which flatters the scores)" if scores["used_for_selection"] else ""
    print(f"{rows}: {scores['rows']} rows{flattered}")
pd.DataFrame(model.metrics_).dropna(how="all"))py";

inline constexpr const char* kLeaderboard = "model.leaderboard_.head(10)";

inline constexpr const char* kCurves = R"py(curves = model.curves_
curves = curves[curves["id"].isin(predicting)]
member = [name for name in ("group", "id") if name in curves]

fig, ax = plt.subplots()
for column, label in [("train_loss", "training"), ("valid_loss", "validation")]:
    losses = curves.dropna(subset=column).pivot(index="epoch", columns=member, values=column)
    if losses.empty:
        continue
    losses = losses.interpolate("index", limit_area="inside")  # members keep different epochs
    low, median, high = losses.quantile([0.1, 0.5, 0.9], axis=1).to_numpy()
    ax.plot(losses.index, median, marker="." if len(losses) < 20 else "", label=label)
    ax.fill_between(losses.index, low, high, alpha=0.2)
falls_far = 0 < curves["train_loss"].min() < curves["train_loss"].max() / 30
ax.set(xlabel="epoch", ylabel="loss", yscale="log" if falls_far else "linear")
ax.legend()
plt.show())py";

inline constexpr const char* kCalibration = R"py(with MODEL.open("rb") as file:
    header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
diagnostics = json.loads(header["__metadata__"]["manyfit"])["diagnostics"]
claimed, observed, _ = np.reshape(diagnostics["calibration"], (-1, 3)).T

fig, ax = plt.subplots(figsize=(4, 4))
ax.plot([0, 1], [0, 1], "--", color="gray")
ax.plot(claimed, observed, "o-")
ax.set(xlabel="claimed", ylabel="observed", title=f"On the {diagnostics['scored_on']} rows")
plt.show())py";

inline constexpr const char* kPredict = R"py(try:
    prediction = model.predict_details(DATA)
except (OSError, manyfit.InputError) as error:
    prediction = None
    print(f"{error}\nSet DATA to a file or a data frame, and run this again.")


def first_target(values, most=2000):
    """Some rows, evenly spread, of the first target."""
    values = values[:: 1 + len(values) // most]
    return values[:, 0] if len(model.targets_) > 1 else values)py";

inline constexpr const char* kSpread = R"py(if prediction is not None:
    order = np.argsort(first_target(prediction.mean))
    mean, std, disagreement = (
        first_target(values)[order] for values in (prediction.mean, prediction.std, prediction.std_model)
    )
    rank = np.arange(len(mean))

    fig, ax = plt.subplots()
    ax.fill_between(rank, mean - 2 * std, mean + 2 * std, alpha=0.2, lw=0, label="with the noise")
    ax.fill_between(rank, mean - 2 * disagreement, mean + 2 * disagreement, alpha=0.6, lw=0, label="disagreement")
    ax.plot(rank, mean, color="black", lw=1, label="prediction")
    ax.set_xlabel("rows, by their prediction")
    ax.set_title(model.targets_[0][:60], parse_math=False)
    ax.legend()
    plt.show())py";

inline constexpr const char* kEntropy = R"py(if prediction is not None:
    fig, ax = plt.subplots()
    ax.scatter(first_target(prediction.entropy), first_target(prediction.mutual_information), s=10, alpha=0.5)
    ax.set(xlabel="entropy (nats)", ylabel="mutual information (nats)")
    ax.set_title(model.targets_[0][:60], parse_math=False)
    plt.show())py";

}  // namespace manyfit::pages::cells
