"""Trains N independent neural networks at once.

`Stack` takes any network and any loss, from PyTorch or JAX. `per_member` marks data of which each network has its own.

    stack = manyfit.Stack.from_torch([Net() for _ in range(100)])
    stack.fit(loss, x, y, epochs=20)

`EnsembleRegressor` and `EnsembleClassifier` go from a table to predictions, and `train`, `sweep`, `Study` and `merge`
give one of the two.

    model = manyfit.EnsembleRegressor(members=32).fit(frame, y)
    mean, std = model.predict(frame, return_std=True)

`load` reads a saved stack or model. Within `Ranks()`, the processes of an MPI launcher train together.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _core
from ._core import Device, devices
from ._messages import Error, InputError, Notice
from ._ranks import Ranks

__all__ = [
    "Device",
    "Ensemble",
    "EnsembleClassifier",
    "EnsembleRegressor",
    "Error",
    "InputError",
    "Notice",
    "Prediction",
    "Ranks",
    "Stack",
    "Study",
    "devices",
    "load",
    "merge",
    "per_member",
    "sweep",
    "train",
]
__version__ = _core.version()

if TYPE_CHECKING:
    from ._ensemble import Ensemble
    from ._estimators import EnsembleClassifier, EnsembleRegressor
    from ._functions import merge, sweep, train
    from ._loading import load
    from ._prediction import Prediction
    from ._stack import Stack, per_member
    from ._study import Study
else:
    # scikit-learn takes a second to import, which neither the command nor a user of Stack should pay.
    _HOMES = {
        "Ensemble": "._ensemble",
        "Prediction": "._prediction",
        "Study": "._study",
        "load": "._loading",
        **dict.fromkeys(["Stack", "per_member"], "._stack"),
        **dict.fromkeys(["EnsembleClassifier", "EnsembleRegressor"], "._estimators"),
        **dict.fromkeys(["merge", "sweep", "train"], "._functions"),
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'manyfit' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
