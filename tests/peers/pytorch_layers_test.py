"""The embeddings, normalisation, residual blocks and losses against PyTorch, from the same initial weights.

pytorch_layers_test.py PROGRAM
"""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

try:
    import numpy as np
    import torch
    from safetensors.torch import load_file
except ImportError as missing:
    print(f"SKIPPED: {missing}; `./run test --full` installs PyTorch")
    sys.exit()

PROGRAM = sys.argv.pop(1)
ROWS, STEPS = 40, 5
F = torch.nn.functional


def dense(weights, index, x):
    return F.linear(x, weights[f"layers.{index}.weight"], weights[f"layers.{index}.bias"])


def layer_norm(weights, index, x):
    return F.layer_norm(x, x.shape[1:], 1 + weights[f"scale.{index}.weight"], weights[f"scale.{index}.bias"])


def deviance(power):
    def loss(out, y):
        mean = out.exp()
        if power == 1:
            return 2 * (torch.xlogy(y, y / mean) - y + mean)
        if power == 2:
            return 2 * ((mean / y).log() + y / mean - 1)
        low, high = 1 - power, 2 - power
        return 2 * (y**high / (low * high) - y * mean**low / low + mean**high / high)

    return loss


def pinball(out, y):
    levels = torch.tensor([0.25, 0.5, 0.75])
    return torch.maximum(levels * (y - out), (levels - 1) * (y - out))


class AgainstPyTorch(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        random = np.random.default_rng(0)
        numbers = np.abs(random.standard_normal((ROWS, 5), dtype=np.float32)).astype(float)
        table = np.column_stack([numbers, np.arange(ROWS) % 10, random.integers(2, size=ROWS)])
        np.savetxt(self.folder / "t.csv", table, "%.17g", ",", header="a,b,y,w,o,code,label", comments="")
        self.x, self.y, self.w, self.offset, self.code, self.label = torch.from_numpy(table).split([2] + [1] * 5, 1)

    def train(self, flags, steps):
        out = self.folder / "model.safetensors"
        fixed = "--recipe plain --scale none --precision fp64 --devices cpu --quiet -n 1 --optimizer sgd --lr 0.05"
        flags = f"{fixed} --activation tanh --epochs {steps} {flags}".split()
        subprocess.run([PROGRAM, "train", self.folder / "t.csv", "--out", out, *flags], check=True, capture_output=True)
        tensors = {name: tensor for name, tensor in load_file(out).items() if name.startswith("stack0.")}
        return {name.removeprefix("stack0."): tensor[0].double() for name, tensor in tensors.items()}

    def compare(self, flags, loss_of):
        weights, trained = self.train(flags, 0), self.train(flags, STEPS)
        stepper = torch.optim.SGD([tensor.requires_grad_() for tensor in weights.values()], 0.05, momentum=0.9)
        for _ in range(STEPS):
            stepper.zero_grad()
            loss_of(weights).backward()
            stepper.step()
        for name, expected in weights.items():
            self.assertGreater(expected.grad.abs().max(), 0)
            torch.testing.assert_close(trained[name], expected.detach(), rtol=1e-5, atol=1e-6)

    def test_weighted_losses(self):
        cases = {
            "mse": lambda out, y: F.mse_loss(out, y, reduction="none"),
            "mae": lambda out, y: F.l1_loss(out, y, reduction="none"),
            "huber --huber-delta 0.5": lambda out, y: F.huber_loss(out, y, reduction="none", delta=0.5),
            "gaussian": lambda out, y: F.gaussian_nll_loss(
                out[:, :1], y, F.softplus(out[:, 1:]) + 1e-6, reduction="none"
            ),
            "quantile --quantiles 0.25,0.75": pinball,
            "poisson --offset o": lambda out, y: deviance(1)(out + self.offset, y),
            "gamma --exposure o": lambda out, y: deviance(2)(out + self.offset.log(), y),
            "tweedie --tweedie-power 1.25": deviance(1.25),
        }
        for flags, loss in cases.items():
            with self.subTest(flags):
                self.compare(
                    f"--target y --weight w --ignore o,code,label --hidden none --loss {flags}",
                    lambda weights, loss=loss: (
                        (self.w * loss(dense(weights, 0, self.x), self.y)).mean() / self.w.mean()
                    ),
                )

    def test_classes(self):
        flags = "--target label --ignore y,w,o,code --hidden none"
        labels = self.label[:, 0].long()
        self.compare(
            f"{flags} --label-smoothing 0.25",
            lambda weights: F.cross_entropy(dense(weights, 0, self.x), labels, label_smoothing=0.25),
        )
        self.compare(
            f"{flags} --class-weight 1=3",
            lambda weights: F.cross_entropy(dense(weights, 0, self.x), labels, torch.tensor([1, 3]).double()),
        )
        self.compare(
            f"{flags} --loss binary-cross-entropy",
            lambda weights: F.binary_cross_entropy_with_logits(dense(weights, 0, self.x), self.label),
        )

    def test_residual_blocks_with_layer_norm(self):
        def loss(weights):
            trunk = dense(weights, 0, self.x)
            for block in range(2):
                inner = dense(weights, 1 + 2 * block, layer_norm(weights, block, trunk)).tanh()
                trunk = trunk + dense(weights, 2 + 2 * block, inner)
            return F.mse_loss(dense(weights, 5, layer_norm(weights, 2, trunk).tanh()), self.y)

        self.compare("--target y --ignore w,o,code,label --hidden 6,9 --norm layer --block residual", loss)

    def test_embeddings(self):
        def loss(weights):
            x = torch.cat([self.x, weights["lookup.0.weight"][1 + self.code[:, 0].long()]], 1)
            x = (1 + weights["scale.0.weight"]) * x + weights["scale.0.bias"]
            turns = x[:, :2, None] * weights["periodic.0.frequency"] + weights["periodic.0.phase"]
            mixed = torch.einsum("riw,kiw->rik", (2 * torch.pi * turns).cos(), weights["periodic.0.weight"])
            x = (1 + 2 * weights["scale.1.weight"]) * torch.cat([x, mixed.flatten(1)], 1) + weights["scale.1.bias"]
            return F.mse_loss(dense(weights, 0, x), self.y)

        embeddings = "--categorical code --category-embedding 3 --periodic 4 --learned-scale 2"
        self.compare(f"--target y --ignore w,o,label --hidden none {embeddings}", loss)


if __name__ == "__main__":
    unittest.main()
