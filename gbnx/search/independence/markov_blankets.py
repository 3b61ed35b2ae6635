"""Growing and shrinking a Markov blanket: the loop of Grow-Shrink and the IAMB family.

A column joins the blanket if it depends on the target given the members, and a member leaves if it
is independent given the others. The methods differ in which joins next, and in how many join before
the blanket is shrunk.

The tests of partial correlation keep the regression of every column on the members, as rows of the
swept correlation matrix. Joining or leaving is one sweep, after which each test is a look-up.
"""

from typing import Any

import numpy as np

from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.search.independence.dependence import GaussianTests, compute_dependence
from gbnx.support.compiling import kernel, non_allocating_step, polymorphic
from gbnx.support.types import BoolArray, FloatArray, IntArray

METHODS = ("grow_shrink", "iamb", "fast_iamb", "inter_iamb")
_GROW_SHRINK, _IAMB, _FAST_IAMB, _INTER_IAMB = range(4)

# Fast-IAMB's rounds. It needs about four, unless tests contradict each other.
_MAX_FAST_IAMB_ROUNDS = 8

# `swept` has the row ``rows[i]`` for member i, and then the diagonal and the target's row.
_DIAGONAL, _TARGET = -2, -1


@kernel
def find_blankets(
    tests: Any,
    method: int,
    targets: IntArray,
    required: BoolArray,
    blankets: BoolArray,
    stop: BoolArray,
) -> tuple[list[tuple[int, int]], bool]:
    """Flag in ``blankets[i]`` the blanket of ``targets[i]``, which includes ``required[i]``.

    A blanket is full at ``tests.max_conditioning`` members. The columns that still depend on the
    target then are flagged too, so no neighbor is lost. Return the steps for the last target, and
    whether any blanket was full. A step is the column that joined or left, and the number of
    columns that its test was given.
    """
    size, capacity = len(tests.marginal), tests.max_conditioning
    members, dependences = np.empty(capacity, np.int64), np.empty(size)
    swept, rows = np.empty((capacity + 2, size)), np.arange(capacity)
    # Contradictory tests could cycle forever. The last round is plain IAMB, which is correct from
    # any start.
    rounds = 3 * capacity + 1 if method == _INTER_IAMB else 1
    rounds = _MAX_FAST_IAMB_ROUNDS if method == _FAST_IAMB else rounds
    steps, any_full = [(0, 0) for _ in range(0)], False
    for target in range(len(targets)):
        if stop[0]:
            break
        x, is_member, count, is_full = targets[target], blankets[target], 0, False
        priority = tests.marginal[x] if method == _GROW_SHRINK else dependences
        steps.clear()
        _reset_blanket(tests, swept, x)
        for y in range(size):
            if (
                required[target, y]
                and count < capacity
                and _join_blanket(tests, swept, rows, members[:count], y)
            ):
                members[count], is_member[y], count = y, True, count + 1
        required_count = count

        for remaining_rounds in range(rounds - 1, -1, -1):
            previous_count, given_count = count, -1
            while not stop[0]:  # Grow. Fast-IAMB tests once per round, and Inter-IAMB adds once.
                if given_count < 0 or not (method == _FAST_IAMB and remaining_rounds):
                    given_count = count
                    _test_candidates(tests, swept, x, members[:count], is_member, dependences)
                y = _select_strongest(dependences, priority)
                is_full = y >= 0 and count == capacity
                if y < 0 or is_full:
                    break
                dependences[y] = 0.0
                if _join_blanket(tests, swept, rows, members[:count], y):
                    members[count], is_member[y], count = y, True, count + 1
                    steps.append((y, given_count))
                    if method == _INTER_IAMB and remaining_rounds:
                        break
            has_grown = count > previous_count

            i = required_count
            while i < count:  # Shrink. Grow-Shrink starts again after each removal.
                y = members[i]
                if _compute_blanket_dependence(tests, swept, x, y, members[:count]) >= 1:
                    i += 1
                    continue
                for j in range(i, count - 1):  # Move y, with its row, past the other members.
                    members[j], rows[j], rows[j + 1] = members[j + 1], rows[j + 1], rows[j]
                is_member[y], count = False, count - 1
                _leave_blanket(tests, swept, rows[:count], swept[rows[count]], y)
                steps.append((y, count))
                i = required_count if method == _GROW_SHRINK else i
            if not has_grown:
                break

        any_full |= is_full
        for y in range(size):
            is_member[y] |= required[target, y] or (is_full and dependences[y] >= 1)
    return steps, any_full


@non_allocating_step
def _test_candidates(
    tests: Any,
    swept: FloatArray,
    x: int,
    members: IntArray,
    is_member: BoolArray,
    dependences: FloatArray,
) -> None:
    """Overwrite `dependences` with each column's on `x` given the `members`, or 0 for a member."""
    for y in range(len(dependences)):
        is_candidate = y != x and not is_member[y]
        dependences[y] = (
            _compute_blanket_dependence(tests, swept, x, y, members) if is_candidate else 0.0
        )


@non_allocating_step
def _select_strongest(dependences: FloatArray, priority: FloatArray) -> int:
    """Return the dependent column of the highest `priority`, or -1."""
    best, highest = -1, -1.0
    for y in range(len(dependences)):
        if dependences[y] >= 1 and priority[y] > highest:
            best, highest = y, priority[y]
    return best


@polymorphic
def _reset_blanket(tests: Any, swept: FloatArray, x: int) -> None:
    """Start the empty blanket of `x`."""


@polymorphic
def _join_blanket(tests: Any, swept: FloatArray, rows: IntArray, members: IntArray, y: int) -> bool:
    """Prepare for `y` to follow the `members`. Return False if they determine it."""
    return True


@polymorphic
def _leave_blanket(
    tests: Any, swept: FloatArray, other_rows: IntArray, row: FloatArray, y: int
) -> None:
    """Drop the member `y`, which has this `row` of `swept`."""


@polymorphic
def _compute_blanket_dependence(
    tests: Any, swept: FloatArray, x: int, y: int, members: IntArray
) -> float:
    """Return the dependence of `x` and `y`, given the `members` other than `y`."""
    return compute_dependence(tests, x, y, members, 0)


@_reset_blanket.register(GaussianTests)
def _reset_gaussian_blanket(tests: Any, swept: FloatArray, x: int) -> None:
    for y in range(len(tests.matrix)):
        swept[_DIAGONAL, y], swept[_TARGET, y] = 1.0, tests.matrix[x, y]


@_join_blanket.register(GaussianTests)
def _join_gaussian_blanket(
    tests: Any, swept: FloatArray, rows: IntArray, members: IntArray, y: int
) -> bool:
    if swept[_DIAGONAL, y] <= SINGULARITY_TOLERANCE:
        return False
    row = swept[rows[len(members)]]  # It becomes the row of y, swept on the members.
    for c in range(len(row)):
        row[c] = tests.matrix[y, c]
    for i in range(len(members)):
        other, weight = swept[rows[i]], tests.matrix[y, members[i]]
        for c in range(len(row)):
            row[c] -= weight * other[c]
    for i in range(len(members)):
        row[members[i]] = swept[rows[i], y]
    _sweep_column(tests, swept, rows[: len(members)], row, y)
    return True


@_leave_blanket.register(GaussianTests)
@non_allocating_step
def _sweep_column(
    tests: Any, swept: FloatArray, other_rows: IntArray, row: FloatArray, y: int
) -> None:
    """Sweep on `y`, whose `row` this is. A member's pivot is negative, which reverses its sweep."""
    diagonal, inverse = swept[_DIAGONAL], 1 / swept[_DIAGONAL, y]
    for i in range(-1, len(other_rows)):
        other = swept[_TARGET if i < 0 else other_rows[i]]
        covariance = other[y]
        for c in range(len(row)):
            other[c] -= covariance * inverse * row[c]
        other[y] = covariance * abs(inverse)
    for c in range(len(row)):
        diagonal[c] -= row[c] * row[c] * inverse
        row[c] *= abs(inverse)
    diagonal[y] = row[y] = -inverse


@_compute_blanket_dependence.register(GaussianTests)
def _compute_gaussian_dependence(
    tests: Any, swept: FloatArray, x: int, y: int, members: IntArray
) -> float:
    count = len(members)
    target_variance, column_variance = swept[_TARGET, x], abs(swept[_DIAGONAL, y])
    explained = swept[_TARGET, y] ** 2 / column_variance
    if swept[_DIAGONAL, y] < 0:  # y is a member.
        target_variance, count = target_variance + explained, count - 1
    if target_variance <= SINGULARITY_TOLERANCE or column_variance <= SINGULARITY_TOLERANCE:
        return 0.0
    return explained / (target_variance * tests.critical[tests.group[x, y], count])
