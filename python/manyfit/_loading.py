"""Reading a file of either kind. A stack needs no scikit-learn, which is slow to import."""

import os
from typing import Any

from . import _core
from ._messages import InputError, notify
from ._options import check_names, to_library
from ._stack import Stack, saving
from ._stack.making import WHERE
from ._trace.source import Source


def _source_like(like: Any, core: _core.Stack) -> Source | None:
    if like is None or isinstance(like, Stack):
        return None if like is None else like._held.source
    if hasattr(like, "state_dict"):
        from . import _torch

        return _torch.members_of([like]).source
    import jax

    from . import _jax

    arrays = [leaf for leaf in jax.tree.leaves(like) if hasattr(leaf, "shape")]
    if sorted(list(leaf.shape) for leaf in arrays) == sorted(shape for _, shape, *_ in core.variables()):
        like = jax.tree.map(lambda leaf: leaf[None] if hasattr(leaf, "shape") else leaf, like)  # it is one member's
    return _jax.members_of(like, None, None).source


def load(path: str | os.PathLike[str], *, like: Any = None, **where: Any) -> Any:
    """Reads a model or a `Stack` that `save` or the command wrote, or the checkpoint of a stack.

    A stack can predict, export and `fit(None, ...)` without its framework. For a new loss or its own kind of results,
    give `like`: one module, or from JAX the pytree or a new stack with its `apply`. A stack also takes where to run, as
    `devices`, `split`, `engine`, `precision` and `threads`.
    """
    check_names(where, WHERE, "load()")
    if not _core.is_stack_file(path):
        from ._functions import load_model

        model = load_model(path)
        if like is not None or where:
            raise InputError(f"{os.fspath(path)} is the model of a table. Only a Stack is loaded with options.")
        return model
    core = _core.load_stack(path, to_library(where))
    source = _source_like(like, core)
    try:
        stack = Stack.__new__(Stack)._hold(saving.held_from(core, source), where)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"{os.fspath(path)} is damaged: its notes do not fit its network.") from error
    if not stack._networks.predicts_as_stored():
        notify(
            "With the saved weights, like gives other outputs than the network that was saved. The stack runs like's "
            "code from here on. If that is not meant, give the same network, or load the file without like."
        )
    return stack
