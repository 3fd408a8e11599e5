"""A stack's weights as PyTorch and JAX hold them. Neither is imported until it is asked for."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._messages import InputError
from .layer_order import in_counting_order, order_of_layers

Floats = NDArray[np.float32]
Layer = tuple[Floats, Floats]
"""A weight [N, out, in] and a bias [N, out]."""


def _pair_up(arrays: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """The keys of each layer's weight and bias, which have three axes and two."""
    weights, biases = ([key for key, array in arrays.items() if array.ndim == axes] for axes in (3, 2))
    if len(biases) < len(weights) == len(arrays) - len(biases):
        raise InputError("Each of a stack's layers has a bias, and one of these has none. Make it with a bias.")
    if not weights or not len(weights) == len(biases) == len(arrays) / 2:
        raise InputError(
            "A stack is dense layers, each a weight and a bias with the members on the first axis. "
            f"These shapes are not: {[tuple(array.shape) for array in arrays.values()]}."
        )
    return list(zip(weights, biases, strict=True))


def _checked(layers: list[Layer]) -> list[Layer]:
    members = len(layers[0][0])
    fit = all(len(weight) == members and bias.shape == weight.shape[:2] for weight, bias in layers)
    if not fit or any(before.shape[1] != after.shape[2] for (before, _), (after, _) in pairwise(layers)):
        shapes = [(weight.shape, bias.shape) for weight, bias in layers]
        raise InputError(f"These layers, as ([N, out, in], [N, out]), do not follow from one another: {shapes}.")
    return layers


def _replace(like: Mapping[Any, Any], pairs: list[tuple[Any, Any]], layers: list[Layer]) -> dict[Any, Floats]:
    keys = [key for pair in pairs for key in pair]
    arrays = [array for layer in layers for array in layer]
    wanted, held = [tuple(like[key].shape[1:]) for key in keys], [array.shape[1:] for array in arrays]
    if wanted != held:
        raise InputError(f"In like, a member has the shapes {wanted}, and in the stack {held}.")
    return dict(zip(keys, arrays, strict=True))


def _torch_parameters(state: Any) -> Mapping[str, Any]:
    parameters = state[0] if isinstance(state, tuple) else state  # stack_module_state adds the buffers
    if not isinstance(parameters, Mapping):
        raise TypeError(f"Give what torch.func.stack_module_state(modules) returns, not a {type(state).__name__}.")
    return parameters


def _torch_pairs(parameters: Mapping[str, Any]) -> list[tuple[str, str]]:
    pairs = _pair_up(parameters)
    for weight, bias in pairs:
        if weight.endswith(".weight") and bias != weight.removesuffix("weight") + "bias":
            raise InputError(
                f"A stack is dense layers, each with a bias, and {weight!r} has none. Make it with a bias."
            )
    return pairs


def from_torch(state: Any) -> list[Layer]:
    if isinstance(state, tuple) and state[1:] and state[1]:
        raise InputError(
            f"A stack is dense layers, and has no place for the buffers {list(state[1])}. Take out the modules that "
            "hold them, such as BatchNorm."
        )
    arrays = {name: tensor.detach().cpu().float().numpy() for name, tensor in _torch_parameters(state).items()}
    return _checked([(arrays[weight], arrays[bias]) for weight, bias in _torch_pairs(arrays)])


def to_torch(layers: list[Layer], like: Any) -> dict[str, Any]:
    import torch

    if like is not None:
        parameters = _torch_parameters(like)
        arrays = _replace(parameters, _torch_pairs(parameters), layers)
        return {name: torch.from_numpy(arrays[name]).to(tensor) for name, tensor in parameters.items()}
    return {
        f"{2 * position}.{name}": torch.from_numpy(array)
        for position, layer in enumerate(layers)
        for name, array in zip(("weight", "bias"), layer, strict=True)
    }


def _jax_layers(tree: Any) -> tuple[dict[int, Any], list[tuple[int, int]]]:
    """The leaves by their place in the flattened tree, and the places of each layer's kernel and bias."""
    import jax

    leaves = jax.tree_util.tree_leaves_with_path(tree)
    paths = [tuple(map(str, path)) for path, _ in leaves]
    places = sorted(range(len(leaves)), key=lambda place: in_counting_order(paths[place]))
    arrays = {place: np.asarray(leaves[place][1], np.float32) for place in places}
    pairs = _pair_up(arrays)
    order = order_of_layers([paths[kernel] for kernel, _ in pairs], [arrays[kernel].shape[1:] for kernel, _ in pairs])
    return arrays, [pairs[layer] for layer in order]


def from_jax(tree: Any) -> list[Layer]:
    arrays, pairs = _jax_layers(tree)
    return _checked([(arrays[kernel].swapaxes(1, 2), arrays[bias]) for kernel, bias in pairs])


def to_jax(layers: list[Layer], like: Any) -> Any:
    import jax

    layers = [(weight.swapaxes(1, 2), bias) for weight, bias in layers]
    if like is None:
        return jax.tree.map(jax.numpy.asarray, layers)
    arrays = _replace(*_jax_layers(like), layers)
    return jax.tree.unflatten(jax.tree.structure(like), [jax.numpy.asarray(arrays[place]) for place in sorted(arrays)])
