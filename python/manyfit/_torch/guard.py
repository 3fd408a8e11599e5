"""Watches PyTorch's Python functions for what no operator shows, such as numbers that leave for NumPy."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from .._trace import ops
from .blanks import NeedsValues
from .copies import like
from .ctc import ctc_loss
from .narrow import NARROW, call_again_widened
from .offsets import Offsets
from .recorder import Recorder, tensors_in
from .recurrent import recurrent
from .rules import LEAVES_PYTORCH, Unsupported
from .tensors import has_value, is_plain, with_derivative_of

_TO_PYTHON = ("item", "tolist", "numpy", "data_ptr", "untyped_storage", "__array__", "__dlpack__")
_CONVERSIONS = ("__bool__", "__int__", "__float__", "__index__")


class CumulativeAverage(NamedTuple):
    """Takes the place of `momentum=None`, with which batch normalisation would divide by its count in Python."""

    module: Any


class Guard(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._copies: dict[int, tuple[Any, Any]] = {}
        tensor, offsets = torch.Tensor, Offsets(recorder, self._varies)
        self._handlers: dict[Any, Callable[..., Any]] = {
            **dict.fromkeys([getattr(tensor, name) for name in (*_TO_PYTHON, *_CONVERSIONS)], self._to_python),
            **dict.fromkeys([torch.tensor, torch.as_tensor, torch.asarray, tensor.new_tensor], self._from_list),
            **dict.fromkeys([tensor.backward, torch.autograd.backward], self._backward),
            **dict.fromkeys([torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu], partial(recurrent, recorder)),
            **dict.fromkeys([tensor.__repr__, tensor.__format__], self._to_text),
            tensor.register_hook: self._register_hook,
            tensor.data.__set__: self._set_data,
            tensor.__getitem__: offsets.get_item,
            tensor.__setitem__: offsets.set_item,
            **dict.fromkeys([torch.narrow, tensor.narrow], offsets.narrow),
            **dict.fromkeys([torch.roll, tensor.roll], offsets.roll),
            tensor.__deepcopy__: lambda _, x, memo: x.detach().clone().requires_grad_(x.requires_grad),
            tensor.fill_diagonal_: _fill_diagonal,
            F.batch_norm: _batch_norm,
            F.embedding_bag: _embedding_bag,
            F.ctc_loss: ctc_loss,
            F.one_hot: self._one_hot,
            F.gaussian_nll_loss: self._with_checks,
            F.cross_entropy: self._cross_entropy,
        }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(each.is_cuda for each in tensors_in([args, kwargs])):
            args, kwargs = tuple(map(self._on_host, args)), {k: self._on_host(v) for k, v in (kwargs or {}).items()}
        try:
            return self._call(func, *args, **(kwargs or {}))
        except (RuntimeError, IndexError) as error:
            return call_again_widened(error, partial(self._call, func), func.__name__, args, kwargs or {})

    def _on_host(self, thing: Any) -> Any:
        """The code runs on the CPU, so a tensor that it takes from a GPU, such as a global, stands there as a copy."""
        if type(thing) in (list, tuple):
            return type(thing)(map(self._on_host, thing))
        if not isinstance(thing, torch.Tensor) or not thing.is_cuda:
            return thing
        if id(thing) not in self._copies:
            with torch._C._DisableTorchDispatch():
                self._copies[id(thing)] = thing, like(thing, thing.detach().cpu())
        return self._copies[id(thing)][1]

    def _call(self, func: Any, /, *args: Any, **kwargs: Any) -> Any:
        handler = self._handlers.get(func)
        if handler is None:
            return func(*args, **kwargs)
        name = func.__name__
        with self._recorder.refusing(".data =" if name == "__set__" else name.strip("_")):
            return handler(func, *args, **kwargs)

    def _varies(self, tensor: Any) -> bool:
        with torch._C._DisableTorchDispatch():
            return not is_plain(tensor) or self._recorder.tensors.varies(tensor)

    def _to_python(self, func: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if self._varies(tensor):
            if sys._getframe(3).f_code.co_name == "_detect_is_causal_mask":
                return False  # for a transformer this is only a shortcut, without which it applies the mask
            raise self._recorder.why_not_in_python(tensor, is_branch=func.__name__ == "__bool__")
        return func(tensor, *args, **kwargs)

    def _to_text(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        if self._recorder.blanks.were_given:
            raise NeedsValues
        return func(*args, **kwargs)

    def _from_list(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        lists = [each for each in (*args, *kwargs.values()) if isinstance(each, list | tuple)]
        if any(map(self._varies, tensors_in(lists))):
            raise Unsupported(LEAVES_PYTORCH[0], "Join the tensors with torch.stack.")
        return func(*args, **kwargs | {"device": "cpu"})  # these reach their device unseen by the recorder

    def _backward(self, *_: Any, **__: Any) -> None:
        raise Unsupported(
            "is called inside the loss, but the stack takes the gradient and the optimizer's step itself",
            "Return the loss. For a derivative that is part of it, use torch.autograd.grad with create_graph=True. "
            "Give `checkpoint` use_reentrant=False.",
        )

    def _register_hook(self, *_: Any, **__: Any) -> None:
        raise Unsupported(
            "asks for Python to run at each step, which a stack does not do",
            "To change a gradient, write a torch.autograd.Function.",
        )

    def _set_data(self, func: Any, tensor: Any, data: Any) -> None:
        tensors = self._recorder.tensors
        if has_value(tensor) and has_value(data):
            with torch._C._DisableTorchDispatch():
                tensors.check_writable(tensor)
                value = with_derivative_of(self._recorder.operand(tensor), tensors.read(data))
            func(tensor, data)
            tensors.bind(tensor, value)
        else:
            func(tensor, data)

    def _one_hot(self, func: Any, tensor: Any, num_classes: int = -1) -> Any:
        if num_classes < 0 and self._varies(tensor):
            raise Unsupported("takes its width from the largest label of each batch", "Give it num_classes.")
        return self._with_checks(func, tensor, num_classes)

    def _with_checks(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        self._recorder.is_checking = True
        try:
            return func(*args, **kwargs)
        finally:
            self._recorder.is_checking = False

    def _cross_entropy(self, func: Any, logits: Any, target: Any, **options: Any) -> Any:
        """With smoothing PyTorch divides by the count of labels that are not ignored, which would join the rows."""
        smoothing, target = options["label_smoothing"], target.long() if target.dtype in NARROW else target
        is_simple = all(options[name] is None for name in ("weight", "size_average", "reduce"))
        if 0 < smoothing <= 1 and is_simple and options["ignore_index"] < 0 and options["reduction"] == "mean":
            with torch._C._DisableTorchDispatch():
                is_natural = self._varies(target) and ops.is_natural_data(self._recorder.tensors.read(target))
            if is_natural and logits.ndim > 1:
                return (1 - smoothing) * func(logits, target) - smoothing * F.log_softmax(logits, 1).mean()
        return func(logits, target, **options)


def _fill_diagonal(func: Any, x: Any, fill_value: float, wrap: bool = False) -> Any:
    """PyTorch does it by strides, which would tie the trace to this count of rows."""
    if x.ndim != 2 or wrap:
        return func(x, fill_value, wrap)
    return x.masked_fill_(torch.eye(*x.shape, dtype=torch.bool), fill_value)


def _batch_norm(func: Any, x: Any, *running: Any, momentum: Any, **options: Any) -> Any:
    if not isinstance(momentum, CumulativeAverage):
        return func(x, *running, momentum=momentum, **options)
    if not options["training"] or running[0] is None:
        return func(x, *running, momentum=0.0, **options)
    of_batch = [torch.zeros_like(each) for each in running]
    y = func(x, *of_batch, momentum=1.0, **options)
    for old, new in zip(running, of_batch, strict=True):
        old.data.add_((new - old) / momentum.module.num_batches_tracked)
    return y


def _embedding_bag(func: Any, index: Any, table: Any, **options: Any) -> Any:
    """For a bag in each row, which PyTorch would flatten."""
    if index.ndim != 2 or options["offsets"] is not None:
        raise Unsupported("is given bags of any lengths", "Give a bag in each row, filled up with `padding_idx`.")
    padding, weights = options["padding_idx"], options["per_sample_weights"]
    rows = F.embedding(index, table, None, options["max_norm"], options["norm_type"], options["scale_grad_by_freq"])
    rows = rows if weights is None else rows * weights[..., None]
    counts = (torch.ones_like(index).bool() if padding is None else index != padding % len(table))[..., None]
    if options["mode"] == "max":
        return rows.where(counts, -math.inf).max(1).values.where(counts.any(1), 0)
    total = rows.where(counts, 0).sum(1)
    return total if options["mode"] == "sum" else total / counts.sum(1).clamp(min=1)
