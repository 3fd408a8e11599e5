"""Wrote the files of this folder."""

import numpy as np
import torch
from torch import nn

import manyfit


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.kind, self.body = nn.Embedding(3, 2), nn.Sequential(nn.Linear(4, 3), nn.LayerNorm(3), nn.Dropout(0.2))

    def forward(self, x, kind):
        out = self.body(torch.cat([x, self.kind(kind)], 1))
        return {"rising": out.exp().cumsum(1), "largest": out.argmax(1)}


def loss(model, x, kind, y):
    error = model(x, kind)["rising"] - y
    return error.square().mean(), {"bias": error.mean()}


torch.manual_seed(0)
data = {"x": torch.randn(10, 2), "kind": torch.arange(10) % 3, "y": torch.rand(10, 3)}
call = {"epochs": 4, "batch_size": 4, "valid": tuple(data.values()), "patience": 2, "schedule": "cosine"}
options = {"optimizer": "nadam", "lr": [0.01, 0.05], "average": 0.5, "parameter_groups": {"bias": {"lr": 0.1}}}
stack = manyfit.Stack.from_torch([Net(), Net()], **options)
stack.fit(loss, *data.values(), **call)
stack.save("stack.safetensors")
expected = stack.predict(data["x"], data["kind"])
stack.fit(loss, *data.values(), **call, checkpoint="begun.checkpoint", time_limit=1e-9)
history = stack.fit(loss, *data.values(), **call, resume=True)
np.savez(
    "expected.npz", **data, **expected, resumed=stack.predict(data["x"], data["kind"])["rising"], bias=history["bias"]
)
