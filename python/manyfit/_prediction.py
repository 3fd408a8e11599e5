"""All that a model says of some rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(kw_only=True, frozen=True, repr=False)
class Prediction:
    """A field that does not apply, or was not asked for, is None.

    With several targets, an axis for them follows that of the rows. Classes are in the order of `classes_`.
    """

    __module__ = "manyfit"

    mean: Floats
    """[rows] in the target's units, or the probabilities [rows, classes]. With `log_target`, medians."""

    std: Floats | None = None
    """[rows]: the predictive standard deviation. Its square is the sum of the next two's."""
    std_model: Floats | None = None
    """Disagreement between the members."""
    std_noise: Floats | None = None
    """The scatter of the target around them."""
    quantile_levels: Floats | None = None
    quantiles: Floats | None = None
    """[rows, levels], under the quantile loss."""

    label: NDArray[Any] | None = None
    """[rows]: the likeliest class, or the one that a threshold decides."""
    entropy: Floats | None = None
    """[rows], in nats."""
    mutual_information: Floats | None = None
    """The part of it that is disagreement between the members."""

    lower: Floats | None = None
    """[rows], with `interval`."""
    upper: Floats | None = None
    in_set: NDArray[np.bool_] | None = None
    """[rows, classes], with `interval`: the classes of the prediction set."""

    member_ids: NDArray[np.int32] | None = None
    """[members], with `per_member`: those that take part in the prediction, or with `all_members` all."""
    per_member: Floats | None = None
    """[members, ...]: each one's own `mean`, or with `logits` what that is the softmax of."""
    per_member_std: Floats | None = None
    """[members, rows]: each one's own standard deviation."""

    def __repr__(self) -> str:
        shapes = (f"{name}={list(value.shape)}" for name, value in vars(self).items() if value is not None)
        return f"Prediction({', '.join(shapes)})"


def of_values(flat: dict[str, Any], targets: int, with_interval: bool = False) -> Prediction:
    """Gives the library's flat arrays their shapes."""
    shape: tuple[int, ...] = (flat["rows"], targets) if targets > 1 else (flat["rows"],)
    shapes = dict.fromkeys(["mean", "std", "std_model", "std_noise"], shape)
    if levels := len(flat["quantile_levels"]):
        shapes |= {"quantile_levels": (levels,), "quantiles": (*shape, levels)}
    if with_interval:
        shapes |= {"lower": shape, "upper": shape}
    if members := len(flat["member_ids"]):
        shapes |= {"member_ids": (members,), "per_member": (members, *shape), "per_member_std": (members, *shape)}
    return Prediction(**{name: flat[name].reshape(shape) for name, shape in shapes.items()})


def of_classes(flat: dict[str, Any], classes: list[NDArray[Any]], with_interval: bool = False) -> Prediction:
    """`classes` has each target's, in the library's order. scikit-learn wants them in NumPy's."""
    outputs = sum(map(len, classes))
    shape = (flat["rows"], len(classes)) if len(classes) > 1 else (flat["rows"],)
    order = np.concatenate([np.argsort(own) + target * len(own) for target, own in enumerate(classes)])

    def by_class(name: str, *leading: int) -> Any:
        return flat[name].reshape(-1, outputs)[:, order].reshape(*leading, *shape, len(classes[0]))

    alike = len({own.dtype.kind for own in classes}) == 1
    labels = np.concatenate(classes, dtype=None if alike else object)
    if (flat["label"] < 0).any():  # rows that no member validated on, or of a group without members
        labels = np.append(labels.astype(object), np.array([None]))
    fields = {name: flat[name].reshape(shape) for name in ("entropy", "mutual_information")}
    mean = by_class("mean")
    mean /= mean.sum(axis=-1, keepdims=True)  # they were float32, and scikit-learn checks the sum as float64
    fields |= {"mean": mean, "label": labels[flat["label"]].reshape(shape)}
    if with_interval:
        fields["in_set"] = by_class("in_set").astype(bool)
    if members := len(flat["member_ids"]):
        fields |= {"member_ids": flat["member_ids"], "per_member": by_class("per_member", members)}
    return Prediction(**fields)
