"""What the writer of these files and their tests have in common."""

import numpy as np

X = np.sin(np.arange(24, dtype=np.float32)).reshape(12, 2)
Y = X[:, :1] - X[:, 1:]
OWN_CODE = {"members": 2, "folds": 2, "recipe": "plain", "lr": 0.03}


def network():
    from torch import nn

    # A bias before the normalisation has only rounding errors as its gradient, and RMSprop would follow them.
    return nn.Sequential(nn.Linear(2, 3, bias=False), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 1))


def pinball(outputs, targets):
    return (0.9 * (targets - outputs)).maximum(0.1 * (outputs - targets)).mean()
