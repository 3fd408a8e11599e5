"""Stacks of convolutional, recurrent and attention networks in ONNX Runtime, at odd sizes."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from manyfit import Stack


class Recurrent(nn.Module):
    """It gives the last states too."""

    def __init__(self, cell, **options):
        super().__init__()
        self.cell = cell(3, 5, **options)

    def forward(self, x):
        steps, last = self.cell(x if self.cell.batch_first else x.transpose(0, 1))
        parts = [steps if self.cell.batch_first else steps.transpose(0, 1)]
        parts += [each.transpose(0, 1) for each in (last if isinstance(last, tuple) else [last])]
        return torch.cat([each.flatten(1) for each in parts], 1)


def image_network():
    return nn.Sequential(
        nn.Conv2d(3, 6, (3, 2), stride=(2, 1), padding=(4, 0), dilation=(1, 2)),
        nn.BatchNorm2d(6),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.Conv2d(6, 4, 2, padding=1, groups=2),
        nn.AvgPool2d((2, 3), 1, 1),
        nn.ConvTranspose2d(4, 6, 3, stride=2, padding=(1, 0), output_padding=1, groups=2),
        nn.MaxPool2d(2, dilation=2),
    )


def signal_network():
    return nn.Sequential(
        nn.MaxPool1d(2), nn.Conv1d(3, 3, 4, groups=3), nn.ConvTranspose1d(3, 2, 2, dilation=3), nn.AvgPool1d(3, 2)
    )


NETWORKS = {
    "image": (image_network, (3, 11, 9), {"Conv", "ConvTranspose", "MaxPool", "AveragePool"}),
    "signal": (signal_network, (3, 23), {"Conv", "ConvTranspose", "MaxPool", "AveragePool"}),
    "lstm": (lambda: Recurrent(nn.LSTM, num_layers=2, bidirectional=True, batch_first=True), (7, 3), {"LSTM"}),
    "gru": (lambda: Recurrent(nn.GRU, num_layers=2, bidirectional=True), (7, 3), {"GRU"}),
    "transformer": (lambda: nn.TransformerEncoderLayer(6, 2, 7, batch_first=True), (5, 6), {"Softmax"}),
}


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_layer_is_its_own_operator_and_predicts_the_same(name, members, tmp_path):
    make, shape, operators = NETWORKS[name]
    torch.manual_seed(0)
    stack, x = Stack.from_torch([make() for _ in range(members)]), torch.randn(5, *shape).numpy()
    expected = stack.predict(x)
    stack.export(tmp_path / "stack.onnx")
    onnx.checker.check_model(tmp_path / "stack.onnx", full_check=True)
    assert operators <= {node.op_type for node in onnx.load(tmp_path / "stack.onnx").graph.node}
    session = onnxruntime.InferenceSession(tmp_path / "stack.onnx")
    for rows in (5, 1, 0):
        np.testing.assert_allclose(session.run(None, {"x": x[:rows]})[0], expected[:, :rows], 1e-4, 1e-5)
