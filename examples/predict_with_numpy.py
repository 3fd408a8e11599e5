"""Predicts with NumPy alone, from the .npz export of a model with any of the built-in networks.

    manyfit export houses.safetensors --out houses.npz

    outputs = predict(dict(np.load("houses.npz")), {"area": [120.0], "district": ["north"], ...})
    outputs[""], outputs["_std"]        # each [rows, targets]; for classes "" and "_p"

Dates are seconds since 1970. A missing number is NaN, and a missing category is "".
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]

NUMBER_FIGURES = ("fill", "low", "high", "shift", "scale")
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky-relu": lambda x: np.maximum(x, 0.01 * x),
    "tanh": np.tanh,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(np.minimum(x, 0))),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "sine": np.sin,
    "smooth-clip": lambda x: x / np.sqrt(1 + x * x / 9),
}


def key_of(cell: object) -> object:
    """What the spellings of one category share: 7 and "007", or "TRUE", "true" and 1."""
    text = str(cell).strip().lower()
    with suppress(ValueError):
        return float({"true": 1, "false": 0}.get(text, text))
    return text


def choices_of(column: Any, cells: Any, marks: list[str]) -> Array:
    """Which of a category column's flags or entries each cell chooses, or -1 for none."""
    count = len(column["categories"])
    unseen = count if column["has_other"] else -1
    missing = count + column["has_other"] if column["has_indicator"] else -1
    loosely = {key_of(label): choice for choice, label in enumerate(column["categories"])}
    exactly = dict.fromkeys(["", "nan", "NA", "?", *marks], missing)
    exactly |= {label.strip(): choice for choice, label in enumerate(column["categories"])}
    return np.array([exactly.get(str(cell).strip(), loosely.get(key_of(cell), unseen)) for cell in cells])


def encode(model: Arrays, features: Any, table: Mapping[str, Any]) -> Array:
    """[rows, inputs]: all numbers, then all flags, then the codes of embedded categories."""
    marks = features["missing_marks"]
    numbers: list[Array] = []
    flags: list[Array] = []
    codes: list[Array] = []
    first_entry = 1
    for column in (column for column in features["columns"] if column["role"] == "feature"):
        if column["type"] == "category":
            choices = choices_of(column, table[column["name"]], marks)
            count = len(column["categories"]) + column["has_other"] + column["has_indicator"]
            if column["embedded"]:
                codes.append(np.where(choices < 0, 0, first_entry + choices))
                first_entry += count
            else:
                flags += [choices == choice for choice in range(count)]
            continue
        cells = np.asarray(table[column["name"]], dtype=float)
        missing = np.isnan(cells) | np.isin(cells, [key for key in map(key_of, marks) if isinstance(key, float)])
        fill, low, high, shift, scale = (model[f"input.{name}"][len(numbers)] for name in NUMBER_FIGURES)
        cells = np.where(missing, fill, cells).clip(low, high)
        numbers.append((cells - shift) / scale)
        for period in column.get("periods", []):
            flags += [wave(2 * np.pi * (cells / period % 1)) * ~missing for wave in (np.sin, np.cos)]
        if column["has_indicator"]:
            flags.append(missing)
    return np.stack(numbers + flags + codes, axis=1).astype(float)


def apply_layer(layer: Any, own: Arrays, x: Array) -> Array:
    """`x` is [members, rows, inputs], and `own` has the layer's tensors."""
    if layer["kind"] == "dense":
        x = x @ own["weight"].transpose(0, 2, 1) + own["bias"][:, None]
    elif layer["kind"] == "scale":
        x = x * (1 + layer["gain"] * own["weight"][:, None]) + own["bias"][:, None]
    elif layer["kind"] == "norm":
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    elif layer["kind"] == "periodic":
        turns = x[..., : layer["embedded"], None] * own["frequency"][:, None] + own["phase"][:, None]
        mixtures = np.einsum("mrnw,mknw->mrnk", np.cos(2 * np.pi * turns), own["weight"])
        x = np.concatenate([x, mixtures.reshape(*x.shape[:2], -1)], axis=-1)
    else:
        entries = own["weight"][:, x[0, :, -layer["embedded"] :].astype(int)]
        x = np.concatenate([x[..., : -layer["embedded"]], entries.reshape(*x.shape[:2], -1)], axis=-1)
    return ACTIVATIONS[layer["activation"]](x)


def run_stack(model: Arrays, stack: str, layers: list[Any], inputs: Array) -> Array:
    """[members, rows, outputs]."""
    values = [np.broadcast_to(inputs, (len(model[f"{stack}.id"]), *inputs.shape))]
    seen: Counter[str] = Counter()
    for layer in layers:
        kind = "layers" if layer["kind"] == "dense" else layer["kind"]
        prefix = f"{stack}.{kind}.{seen[kind]}."
        seen[kind] += 1
        own = {name.removeprefix(prefix): tensor for name, tensor in model.items() if name.startswith(prefix)}
        shortcut = values[-layer["closes"]] if "closes" in layer else 0
        values.append(apply_layer(layer, own, values[-1]) + shortcut)
    return values[-1]


def predict_classes(model: Arrays, loss: Any, outputs: Array, shares: Array) -> dict[str, Array]:
    binary = loss["name"] == "binary-cross-entropy"
    outputs = outputs / model["temperature"] + model["logit_shifts"]
    logits = np.stack([0 * outputs, outputs], axis=-1) if binary else outputs[:, :, None]
    probabilities = np.tensordot(shares, np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)), 1)
    rows, targets, _ = probabilities.shape
    chosen = probabilities[..., 1] >= model["thresholds"] if "thresholds" in model else probabilities.argmax(-1)
    labels = model["classes"].reshape(targets, -1)[np.arange(targets), chosen.astype(int)]
    return {"": labels, "_p": probabilities.reshape(rows, -1)}


def predict_values(model: Arrays, loss: Any, outputs: Array, shares: Array) -> dict[str, Array]:
    power = {"poisson": 1, "gamma": 2, "tweedie": loss["tweedie_power"]}.get(loss["name"])
    parts = np.stack(np.split(outputs, outputs.shape[-1] // len(model["noise"]), axis=-1))
    means, scatter = parts[0], np.ones_like(parts[0])
    if loss["name"] == "gaussian":
        scatter = np.logaddexp(0, parts[1]) + 1e-6
    elif loss["name"] == "quantile":
        parts.sort(axis=0)
        means = parts[loss["quantiles"].index(0.5)]
        scatter = (parts[-1] - parts[0]) ** 2 + 1e-12 if len(parts) > 1 else scatter
    elif power:
        means = np.exp(means.clip(-30, 30))
        scatter = means**power

    mean = np.tensordot(shares, means, 1)
    variance = np.tensordot(shares, (means - mean) ** 2 + model["noise"] ** 2 * scatter, 1)
    shift, scale = model["target.shift"], model["target.scale"]
    results = {"": mean * scale + shift, "_std": np.sqrt(variance) * scale}
    for index, level in enumerate(loss["quantiles"]):
        results[f"_q{level:.6g}"] = np.tensordot(shares, parts[index], 1) * scale + shift
    return results


def from_logarithms(results: dict[str, Array]) -> dict[str, Array]:
    """The median and the quantiles of the target itself, and the standard deviation of a lognormal."""
    variance = results["_std"] ** 2
    values = {name: np.exp(logarithms) for name, logarithms in results.items()}
    return values | {"_std": values[""] * np.exp(variance / 2) * np.sqrt(np.expm1(variance))}


def predict_rows(model: Arrays, metadata: Any, table: Mapping[str, Any]) -> dict[str, Array]:
    features = metadata["features"]
    inputs = encode(model, features, table)
    stacks = {f"stack{index}": stack["layers"] for index, stack in enumerate(metadata["stacks"])}
    stacks = {stack: layers for stack, layers in stacks.items() if len(model[f"{stack}.id"])}
    outputs = np.concatenate([run_stack(model, stack, layers, inputs) for stack, layers in stacks.items()])
    shares = np.concatenate([model[f"{stack}.share"] for stack in stacks])
    for column in features["columns"]:
        if column["role"] in ("offset", "exposure"):
            cells = np.asarray(table[column["name"]], dtype=float)[:, None]
            outputs += (np.log(cells) if column["role"] == "exposure" else cells) - model["offset.shift"]
    finish = predict_classes if features["task"] == "classification" else predict_values
    results = finish(model, features["loss"], outputs, shares)
    return from_logarithms(results) if features["columns"][features["targets"][0]].get("logarithmic") else results


def predict_by_group(model: Arrays, metadata: Any, per: Any, table: Mapping[str, Any]) -> dict[str, Array]:
    """Each group's rows go to its own figures and members. Those of a group without any get NaN, or the label ""."""
    parts: dict[str, dict[str, Array]] = defaultdict(dict)
    for name, array in model.items():
        owner, _, rest = name.partition(".")
        parts[owner][rest] = array
    stacks = {owner: arrays for owner, arrays in parts.items() if owner.startswith("stack")}

    def predict_group(group: int, rows: Array) -> dict[str, Array]:
        own = dict(parts[f"group{group}"])
        for stack, arrays in stacks.items():
            own |= {f"{stack}.{name}": array[arrays["group"] == group] for name, array in arrays.items()}
        return predict_rows(own, metadata, {name: np.asarray(cells)[rows] for name, cells in table.items()})

    groups = choices_of(per, table[per["name"]], metadata["features"]["missing_marks"])
    results = {
        name: np.full((len(groups), values.shape[1]), "" if values.dtype.kind == "U" else np.nan, values.dtype)
        for name, values in predict_group(parts["stack0"]["group"][0], np.zeros(1, int)).items()
    }
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        for name, values in predict_group(group, rows).items() if f"group{group}" in parts else []:
            results[name][rows] = values
    return results


def predict(model: Arrays, table: Mapping[str, Any]) -> dict[str, Array]:
    """The columns of `manyfit predict`, by what follows the target's name."""
    metadata = json.loads(model["metadata"].item())
    per = next((column for column in metadata["features"]["columns"] if column["role"] == "per"), None)
    return predict_by_group(model, metadata, per, table) if per else predict_rows(model, metadata, table)
