"""Random crops, flips and patches, as people write them inside a loss."""

import pytest
import torch
import torch.nn.functional as F
from stepping import stack_after
from torch import nn

ROWS, HEIGHT, WIDTH = 5, 3, 4
IMAGES = torch.arange(1.0, 1 + ROWS * 2 * HEIGHT * WIDTH).view(ROWS, 2, HEIGHT, WIDTH)


def padded(x):
    return F.pad(x, (1, 1, 1, 1), mode="reflect")


def crop_by_indices(x):
    top, left = torch.randint(3, (2, len(x), 1))
    rows, columns = top + torch.arange(HEIGHT), left + torch.arange(WIDTH)
    picked = padded(x)[torch.arange(len(x))[:, None, None], :, rows[:, :, None], columns[:, None]]
    return picked.permute(0, 3, 1, 2)


def crop_by_gather(x):
    x = padded(x)
    for axis, size in ((2, HEIGHT), (3, WIDTH)):
        places = torch.randint(3, (len(x), 1, 1, 1)) + torch.arange(size).view(-1, *[1] * (3 - axis))
        x = x.gather(axis, places.expand(*x.shape[:axis], size, *x.shape[axis + 1 :]))
    return x


def crop_among_windows(x):
    top, left = torch.randint(3, (len(x),)), torch.randint(3, (len(x),))
    return padded(x).unfold(2, HEIGHT, 1).unfold(3, WIDTH, 1)[torch.arange(len(x)), :, top, left]


def crop_in_a_loop(x):
    corners = torch.randint(3, (len(x), 2))
    return torch.stack(
        [each[:, i : i + HEIGHT, j : j + WIDTH] for each, (i, j) in zip(padded(x), corners, strict=True)]
    )


def crop_of_the_batch(x):
    corner = torch.randint(3, (2,))
    return padded(x)[:, :, corner[0] : corner[0] + HEIGHT, corner[1] : corner[1] + WIDTH]


def cutout_of_the_batch(x):
    x, top, left = x.clone(), torch.randint(HEIGHT, (1,)), torch.randint(WIDTH, ())
    x[:, :, top : top + 2, (left - 1).clamp(min=0) : left + 1] = 0
    return x


def cutout(x):
    top, left = torch.randint(HEIGHT, (len(x), 1, 1, 1)), torch.randint(WIDTH, (len(x), 1, 1, 1))
    return x.masked_fill(
        ((torch.arange(HEIGHT)[:, None] - top).abs() < 1) & ((torch.arange(WIDTH) - left).abs() < 2), 0
    )


def mixup(x):
    weight = (torch.distributions.Beta(0.4, 0.4).sample() * 2).round() / 2
    return weight * x + (1 - weight) * x[torch.randperm(len(x))]


def shift_by_a_grid(x):
    shift = torch.randint(-1, 2, (len(x), 2, 1)) * torch.tensor([[2 / WIDTH], [2 / HEIGHT]])
    grid = F.affine_grid(torch.cat([torch.eye(2).expand(len(x), 2, 2), shift], 2), x.shape, align_corners=False)
    return F.grid_sample(x, grid, align_corners=False).round()


# With whether one graph serves any rows.
AUGMENTATIONS = {
    **{
        each.__name__: (each, True) for each in (crop_by_indices, crop_by_gather, crop_among_windows, crop_of_the_batch)
    },
    **{each.__name__: (each, True) for each in (cutout, cutout_of_the_batch, shift_by_a_grid)},
    **{each.__name__: (each, False) for each in (crop_in_a_loop, mixup)},
    "flip": (lambda x: torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(-1), x), True),
    "flip_of_the_batch": (lambda x: torch.where(torch.rand(()) < 0.5, x.flip(-1), x), True),
    "roll": (lambda x: torch.roll(x, tuple(torch.randint(-1, 2, (2,))), (2, 3)), True),
}


class Witness(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))
        self.register_buffer("seen", torch.zeros(IMAGES.shape[1:]))

    def forward(self, x):
        self.seen = (x * (torch.arange(len(x)) == 2).view(-1, 1, 1, 1)).sum(0)
        return self.scale**2


def outcomes(images):
    return set(map(tuple, (images + 0).flatten(1).tolist()))


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_members_see_the_images_that_pytorch_would_show(name):
    augment, serves_any_rows = AUGMENTATIONS[name]
    stack = stack_after([Witness()] * 300, lambda model, x: model(augment(x)), IMAGES)
    torch.manual_seed(0)
    assert outcomes(stack.to_torch()["seen"]) == outcomes(torch.stack([augment(IMAGES)[2] for _ in range(300)]))
    assert (list(stack._held.core.losses()[0]) == [0]) == serves_any_rows
