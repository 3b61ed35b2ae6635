"""The one spline basis, which searches, score tests and fitted models all use."""

from typing import Any

import numpy as np
lazy from scipy.interpolate import PPoly

from gbnx.support.types import FloatArray


def build_cardinal_spline(knots: FloatArray, *, is_cubic: bool = True) -> Any:
    """Return the piecewise polynomials that are 1 at one knot after the first, and 0 at the others.

    They are natural cubic splines, or else linear between knots, and are linear beyond the knots.
    All but the last are 0 at both outer knots, so they span the departures from a line.
    """
    heights, steps = np.eye(len(knots))[:, 1:], np.diff(knots)[:, None]
    chords, width = np.diff(heights, axis=0) / steps, knots[-1] - knots[0]
    # The coefficients, from the cubic one down, with a linear piece added at each end.
    pieces = np.zeros((4, len(knots) + 1, len(knots) - 1))
    pieces[2, 1:-1], pieces[3, 1:] = chords, heights
    pieces[2, [0, -1]] = heights[-1] / width  # The outer two knots may be too near for a direction.
    if is_cubic:
        # The second derivatives are 0 at the ends, and make the slopes continuous. For a few knots,
        # this takes a third of the time of scipy's CubicSpline.
        system = np.diag(steps[:-1, 0] + steps[1:, 0]) + np.diag(steps[1:-1, 0], 1)
        curvatures = np.zeros_like(heights)
        curvatures[1:-1] = np.linalg.solve(system + system.T, 6 * np.diff(chords, axis=0))
        pieces[0, 1:-1], pieces[1, 1:] = np.diff(curvatures, axis=0) / (6 * steps), curvatures / 2
        pieces[2, 1:-1] -= steps * (2 * curvatures[:-1] + curvatures[1:]) / 6
        pieces[2, [0, -1]] = pieces[2, 1], chords[-1] + steps[-1] * curvatures[-2] / 6
    pieces[3, 0] = -width * pieces[2, 0]
    return PPoly.construct_fast(
        pieces, np.concatenate([[knots[0] - width], knots, [knots[-1] + width]])
    )
