"""The float64 reference against PyTorch from the same initial weights, and the model file as PyTorch sees it.

The engines share their formulas, so only an outsider can show a mistake in one.

    pytorch_test.py PROGRAM
"""

import io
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
ROWS, INPUTS, BATCH, EPOCHS, MEMBERS = 50, 5, 16, 6, 2
STEPS_PER_EPOCH = 4
HIDDEN = (9, 7)


class Sine(torch.nn.Module):
    def forward(self, x):
        return x.sin()


nn, optim, schedules = torch.nn, torch.optim, torch.optim.lr_scheduler
ACTIVATIONS = {
    "relu": nn.ReLU,
    "leaky-relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "selu": nn.SELU,
    "mish": nn.Mish,
    "sine": Sine,
}


class Network(nn.Module):
    def __init__(self, outputs, activation):
        super().__init__()
        widths = [INPUTS, *HIDDEN, outputs]
        self.layers = nn.ModuleList(nn.Linear(widths[i], widths[i + 1]) for i in range(len(widths) - 1))
        self.activation = ACTIVATIONS[activation]()

    def forward(self, x):
        for layer in self.layers[:-1]:
            x = self.activation(layer(x))
        return self.layers[-1](x)


def stacked_state(path):
    tensors = load_file(path)
    return {name.removeprefix("stack0."): tensor for name, tensor in tensors.items() if name.startswith("stack0.")}


class AgainstPyTorch(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        random = np.random.default_rng(0)
        self.x = random.standard_normal((ROWS, INPUTS), dtype=np.float32)
        self.y = {"mse": random.standard_normal((ROWS, 3), dtype=np.float32), "cross-entropy": np.arange(ROWS) % 3}
        np.save(self.folder / "x.npy", self.x)
        for loss, y in self.y.items():
            np.save(self.folder / f"{loss}.npy", y)

    def train(self, flags, loss, activation, epochs):
        out = self.folder / f"after-{epochs}.safetensors"
        fixed = f"--recipe plain --scale none --no-shuffle --precision fp64 --devices cpu --quiet -n {MEMBERS}"
        sizes = f"--hidden {HIDDEN[0]},{HIDDEN[1]} --batch-size {BATCH} --epochs {epochs}"
        choices = f"--loss {loss} --activation {activation}"
        files = [self.folder / "x.npy", "--labels", self.folder / f"{loss}.npy", "--out", out]
        command = [PROGRAM, "train", *files, *f"{fixed} {sizes} {choices} {flags}".split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return out

    def compare(
        self, flags="", optimizer=optim.Adam, schedule=None, clip=None, loss="mse", activation="relu", epochs=EPOCHS
    ):
        initial, trained = (stacked_state(self.train(flags, loss, activation, count)) for count in (0, epochs))
        x, y = torch.from_numpy(self.x).double(), torch.from_numpy(self.y[loss])
        criterion, y = (nn.MSELoss(), y.double()) if loss == "mse" else (nn.CrossEntropyLoss(), y)
        for member in range(MEMBERS):
            network = Network(3, activation).double()
            network.load_state_dict({name: tensor[member] for name, tensor in initial.items()})
            stepper = optimizer(network.parameters())
            scheduler = schedule(stepper) if schedule else schedules.ConstantLR(stepper, factor=1)
            for first in list(range(0, ROWS, BATCH)) * epochs:
                stepper.zero_grad()
                criterion(network(x[first : first + BATCH]), y[first : first + BATCH]).backward()
                if clip:
                    nn.utils.clip_grad_norm_(network.parameters(), clip)
                stepper.step()
                scheduler.step()
            for name, expected in network.state_dict().items():
                self.assertGreater((expected - initial[name][member]).abs().max(), 1e-5)
                torch.testing.assert_close(trained[name][member].double(), expected, rtol=1e-7, atol=1e-8)

    def test_activations_and_losses(self):
        for activation in ACTIVATIONS:
            for loss in self.y:
                with self.subTest(activation=activation, loss=loss):
                    self.compare(loss=loss, activation=activation)

    def test_optimizers(self):
        self.compare(
            "--optimizer sgd --lr 0.05 --momentum 0.8 --weight-decay 0.1",
            lambda weights: optim.SGD(weights, 0.05, momentum=0.8, weight_decay=0.1),
        )
        for name, kind in {"adam": optim.Adam, "adamw": optim.AdamW}.items():
            self.compare(
                f"--optimizer {name} --lr 0.01 --beta1 0.7 --beta2 0.9 --epsilon 1e-3 --weight-decay 0.1",
                lambda weights, kind=kind: kind(weights, 0.01, (0.7, 0.9), 1e-3, 0.1),
            )

    def test_rmsprop_and_nadam_with_their_defaults_and_without(self):
        self.addCleanup(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float64)  # of the product of Nadam's momenta
        self.compare("--optimizer rmsprop", optim.RMSprop)
        self.compare("--optimizer nadam", optim.NAdam)
        self.compare(
            "--optimizer rmsprop --lr 0.003 --beta2 0.9 --epsilon 1e-3 --weight-decay 0.1 --momentum 0.8",
            lambda weights: optim.RMSprop(weights, 0.003, 0.9, 1e-3, 0.1, 0.8),
        )
        self.compare(
            "--optimizer nadam --lr 0.01 --beta1 0.7 --beta2 0.9 --epsilon 1e-3 --weight-decay 0.1",
            lambda weights: optim.NAdam(weights, 0.01, (0.7, 0.9), 1e-3, 0.1),
            epochs=20,  # that product is taken as zero after 64 steps
        )

    def test_clipping(self):
        self.compare("--optimizer sgd --lr 0.1 --clip 0.3", lambda w: optim.SGD(w, 0.1, momentum=0.9), clip=0.3)

    def test_schedules(self):
        steps = EPOCHS * STEPS_PER_EPOCH
        cases = {
            "cosine": lambda o: schedules.CosineAnnealingLR(o, steps),
            "one-cycle": lambda o: schedules.OneCycleLR(o, 1e-3, steps, cycle_momentum=False),
            "step --decay-every 2 --decay-factor 0.5": lambda o: schedules.StepLR(o, 2 * STEPS_PER_EPOCH, 0.5),
            "constant --warmup 1.5": lambda o: schedules.LinearLR(o, 1 / 6, total_iters=5),
        }
        for flags, schedule in cases.items():
            with self.subTest(flags):
                self.compare(f"--schedule {flags}", schedule=schedule)

    def test_the_file_runs_under_vmap_as_it_is(self):
        model = self.train("", "mse", "gelu", EPOCHS)
        shell = Network(3, "gelu")
        each = torch.vmap(lambda state: torch.func.functional_call(shell, state, torch.from_numpy(self.x)))
        printed = subprocess.check_output([PROGRAM, "predict", model, self.folder / "x.npy"], text=True)
        table = np.genfromtxt(io.StringIO(printed), delimiter=",", names=True)
        predicted = np.stack([table[name] for name in ("y1", "y2", "y3")], axis=1)
        np.testing.assert_allclose(predicted, each(stacked_state(model)).mean(0).numpy(), atol=1e-6)


if __name__ == "__main__":
    unittest.main()
