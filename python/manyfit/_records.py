"""The library's JSON records as data frames."""

from typing import Any

import pandas as pd

Record = dict[str, Any]


def _frame(records: list[Record], first: list[str], types: dict[str, Any]) -> pd.DataFrame:
    """Each setting gets a column, after those in `first`. Widths are tuples, so that they can be grouped by."""
    frame = pd.DataFrame(records).rename(columns={"epochs": "epochs_trained"}).astype(types)  # as trials have it
    settings = [
        {name: tuple(value) if isinstance(value, list) else value for name, value in own.items()}
        for own in frame.pop("settings")
    ]
    return pd.concat([frame[first], pd.DataFrame(settings, frame.index), frame.drop(columns=first)], axis=1)


def members_frame(members: list[Record]) -> pd.DataFrame:
    types = {"train_loss": float, "valid_loss": float, "best_epoch": "Int64", "trial": "Int64", "fold": "Int64"}
    group = ["group"] if "group" in members[0] else []
    return _frame(members, [*group, "status", "share", *types, "epochs_trained", "valid_rows"], types).set_index("id")


def groups_frame(groups: list[Record]) -> pd.DataFrame:
    def row_of(group: Record) -> Record:
        scored_on = next((rows for rows in ("test", "valid", "train") if rows in group["metrics"]), None)
        sizes = {"group": group["name"], "rows": group["rows"], "members": group["members"], "scored_on": scored_on}
        sizes |= {"threshold": next(iter(group["threshold"].values()))} if len(group.get("threshold", ())) == 1 else {}
        return sizes | {name: value for name, value in group["metrics"].get(scored_on, {}).items() if value is not None}

    return pd.DataFrame(map(row_of, groups)).set_index("group")


def trials_frame(trials: list[Record]) -> pd.DataFrame:
    return _frame(trials, ["rank", "trial", "score", "std"], {"score": float, "std": float})


def leaderboard_frame(report: Record) -> pd.DataFrame:
    frame = trials_frame(report["trials"]).set_index("rank")
    frame.attrs = {name: report[name] for name in ("search", "metric", "keep", "scored_on")}
    return frame
