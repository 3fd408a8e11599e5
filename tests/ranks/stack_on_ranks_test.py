"""A traced stack under a launcher."""

import sys

SCRIPT = """
import numpy as np, torch, manyfit
from torch import nn

torch.manual_seed(0)
x, y = torch.randn(50, 3), torch.randn(5, 50, 2)
modules = [nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Dropout(0.2), nn.Linear(8, 2)) for _ in range(5)]
OPTIONS = dict(epochs=12, batch_size=16, valid=(x[:9], manyfit.per_member(y[:, 9:18])), patience=3)

def loss(model, x, y):
    error = model(x) - y
    return error.square().mean(), {"bias": error.mean()}

def trained(split="members", **more):
    stack = manyfit.Stack.from_torch(modules, optimizer="sgd", lr=0.02, devices="cpu", split=split)
    history = stack.fit(loss, x, manyfit.per_member(y), **OPTIONS, **more)
    return history | {name: values.numpy() for name, values in stack.to_torch().items()}

alone = trained()
with manyfit.Ranks() as ranks:
    assert ranks.size == 2
    np.testing.assert_equal(trained(), alone)
    trained(checkpoint="fit.checkpoint", time_limit=1e-9)
    np.testing.assert_equal(trained(checkpoint="fit.checkpoint", resume=True), alone)
    for name, values in trained("data").items():
        np.testing.assert_allclose(values, alone[name], atol=1e-5, err_msg=name)

    x += ranks.rank
    try:
        trained()
    except manyfit.InputError as error:
        assert "Each must make the same call" in str(error)
        open(f"refused-{ranks.rank}", "w").close()
"""


def test_ranks_divide_members_to_the_bit_and_rows_to_rounding(shell, mpi):
    (shell.folder / "script.py").write_text(SCRIPT)
    shell.run(f"{mpi.launch(2)} {sys.executable} script.py")
    assert sorted(path.name for path in shell.folder.glob("refused-*")) == ["refused-0", "refused-1"]
