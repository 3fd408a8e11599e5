"""Products of matrices, distances, and the algebra of small matrices."""

import math

import numpy as np

from ..._trace import indexing, ops, special
from ..._trace.trace import Value
from .elementwise import scaled, unless_absent
from .reductions import norm
from .table import Unsupported, rule, rules

MAX_SIDE = 32
"""Of a matrix that is factored or solved, which takes a few operations for each row."""
SQUARINGS = 14


def _plus(bias: Value, product: Value, beta: float, alpha: float) -> Value:
    return scaled(product, alpha) + scaled(bias, beta) if beta else scaled(product, alpha)


def _times_vector(matrix: Value, vector: Value) -> Value:
    return ops.squeeze(ops.matmul(matrix, ops.expand_dims(vector, -1)), -1)


def transposed(x: Value) -> Value:
    return ops.moveaxis(x, -1, -2)


rules(
    mm=unless_absent(ops.matmul),
    bmm=unless_absent(ops.matmul),
    mv=_times_vector,
    dot=lambda a, b: ops.sum(a * b),
    addmm=lambda bias, a, b, beta=1, alpha=1: _plus(bias, ops.matmul(a, b), beta, alpha),
    baddbmm=lambda bias, a, b, beta=1, alpha=1: _plus(bias, ops.matmul(a, b), beta, alpha),
    _sparse_addmm=lambda bias, a, b, beta=1, alpha=1: _plus(bias, ops.matmul(a, b), beta, alpha),
    addmv=lambda bias, a, b, beta=1, alpha=1: _plus(bias, _times_vector(a, b), beta, alpha),
    addr=lambda bias, a, b, beta=1, alpha=1: _plus(bias, ops.expand_dims(a, -1) * b, beta, alpha),
    _cdist_forward=lambda a, b, order, _: norm(ops.expand_dims(a, -2) - ops.expand_dims(b, -3), order, -1),
    _euclidean_dist=lambda a, b: norm(ops.expand_dims(a, -2) - ops.expand_dims(b, -3), 2, -1),
)


@rule("_pdist_forward")
def pair_distances(x: Value, order: float = 2) -> Value:
    first, second = (ops.take(x, ops.constant(x.trace, each), 0) for each in np.triu_indices(x.shape[0], 1))
    return norm(first - second, order, -1)


@rule("linalg_cross")
def cross(a: Value, b: Value, dim: int = -1) -> Value:
    return indexing.roll(a * indexing.roll(b, dim, -1) - indexing.roll(a, dim, -1) * b, dim, -1)


@rule("_trilinear")
def trilinear(a: Value, b: Value, c: Value, *axes: list[int]) -> Value:
    """The first three lists give each operand's new axes, and the fourth those that are summed."""
    spread = []
    for x, new in zip((a, b, c), axes, strict=False):
        for axis in sorted(new):
            x = ops.expand_dims(x, axis)
        spread.append(x)
    return ops.sum(spread[0] * spread[1] * spread[2], axes[3])


def _side(matrix: Value) -> int:
    if matrix.shape[-1] > MAX_SIDE:
        raise Unsupported(
            f"is given a matrix of more than {MAX_SIDE} rows that differs between members, batches or steps",
            "If it is fixed, compute its inverse or its factor beforehand, and multiply by that.",
        )
    return matrix.shape[-1]


def _row(x: Value, place: int) -> Value:
    return ops.slice_axis(x, -2, place, place + 1)


def _column(x: Value, place: int) -> Value:
    return ops.slice_axis(x, -1, place, place + 1)


@rule("linalg_cholesky_ex")
def cholesky(matrix: Value, upper: bool = False, check_errors: bool = False) -> tuple[Value, int]:
    """One that is not positive definite gives NaN. PyTorch's gradient is symmetric, though it reads one triangle."""
    rest, columns = (matrix + transposed(matrix)) * 0.5, []
    for place in range(_side(matrix)):
        column = _column(rest, place)
        columns.append(ops.where(indexing.places(matrix, -2) >= place, column / ops.sqrt(_row(column, place)), 0))
        rest = rest - columns[-1] * transposed(columns[-1])
    lower = ops.concatenate(columns, -1)
    return transposed(lower) if upper else lower, 0


@rule("linalg_solve_triangular")
def solve_triangular(matrix: Value, b: Value, upper: bool, left: bool = True, unitriangular: bool = False) -> Value:
    if not left:
        return transposed(solve_triangular(transposed(matrix), transposed(b), not upper, True, unitriangular))
    rows, places, direction = [], indexing.places(matrix, -2), -1 if upper else 1
    for place in range(_side(matrix))[::direction]:
        column = _column(matrix, place)
        rows.append(_row(b, place) if unitriangular else _row(b, place) / _row(column, place))
        b = b - ops.where(places < place if upper else places > place, column, 0) * rows[-1]
    return ops.concatenate(rows[::direction], -2)


@rule("cholesky_solve")
def cholesky_solve(b: Value, factor: Value, upper: bool = False) -> Value:
    lower = transposed(factor) if upper else factor
    return solve_triangular(transposed(lower), solve_triangular(lower, b, False), True)


@rule("linalg_matrix_exp")
def exponential(matrix: Value) -> Value:
    """By scaling and squaring, for norms up to a few thousand. The identity joins last, so that no digits are lost."""
    excess = small = matrix * 2.0**-SQUARINGS
    for order in (6, 5, 4, 3, 2):
        excess = small + ops.matmul(small, excess) / order
    for _ in range(SQUARINGS):
        excess = 2 * excess + ops.matmul(excess, excess)
    return excess + _identity(matrix)


def _identity(like: Value) -> Value:
    return ops.equal(indexing.places(like, -2), indexing.places(like, -1))


def _eliminate(matrix: Value, b: Value) -> tuple[Value, Value]:
    """Gauss and Jordan's method with pivoting. It returns the solution, and factors of the determinant."""
    side, places = _side(matrix), indexing.places(matrix, -2)
    b = ops.broadcast_to(b, (*ops.add(_column(matrix, 0), b).shape[:-1], b.shape[-1]))
    table, factors = ops.concatenate([ops.broadcast_to(matrix, (*b.shape[:-1], side)), b], -1), []
    for place in range(side):
        sizes = ops.where(places >= place, ops.absolute(_column(table, place)), -1)
        best = ops.expand_dims(special.argmax(sizes, -2), -2)
        chosen = ops.take_along_axis(table, best, -2)
        table = ops.where(ops.equal(places, best), _row(table, place), table)
        pivot = _column(chosen, place)
        factors.append(ops.where(ops.equal(best, place), pivot, -pivot))
        unit = chosen / ops.where(ops.equal(pivot, 0), 1, pivot)
        table = ops.where(ops.equal(places, place), unit, table - _column(table, place) * unit)
    determinant = ops.squeeze(ops.concatenate(factors, -1), -2)
    is_singular = ops.min(ops.absolute(ops.concatenate(factors, -1)), -1, keepdims=True) <= 0
    return ops.where(is_singular, math.nan, ops.slice_axis(table, -1, side, table.shape[-1])), determinant


@rule("linalg_inv_ex")
def inverse(matrix: Value, check_errors: bool = False) -> tuple[Value, int]:
    return _eliminate(matrix, _identity(matrix))[0], 0


# These also return PyTorch's factors, which only its own derivatives read: NaN makes sure that none goes unnoticed.


@rule("_linalg_solve_ex")
def solve(matrix: Value, b: Value, left: bool = True, check_errors: bool = False) -> tuple[Value, float, int, int]:
    if b.ndim == 1 or b.shape == matrix.shape[:-1]:
        return _eliminate(matrix, ops.expand_dims(b, -1))[0], math.nan, 0, 0
    return (
        _eliminate(matrix, b)[0] if left else transposed(_eliminate(transposed(matrix), transposed(b))[0]),
        math.nan,
        0,
        0,
    )


@rule("_linalg_det")
def determinant(matrix: Value) -> tuple[Value, float, int]:
    return special.prod(_eliminate(matrix, _column(matrix, 0))[1], -1), math.nan, 0


@rule("_linalg_slogdet")
def log_determinant(matrix: Value) -> tuple[Value, Value, float, int]:
    factors = _eliminate(matrix, _column(matrix, 0))[1]
    return special.prod(special.sign(factors), -1), ops.sum(ops.log(ops.absolute(factors)), -1), math.nan, 0
