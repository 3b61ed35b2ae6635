import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbnx.support.digits import round_estimate


@pytest.mark.parametrize(
    ("values", "written"),
    [
        ((0.5, -0.0004, 1.0004), ("0.50", "0.00", "1.00")),
        ((1.0, 0.0004, 1.9996), ("1.0", "0.0", "2.0")),
        ((3.456e-9, 2.1e-9, 4.8e-9), ("3.5e-09", "2.1e-09", "4.8e-09")),
        ((1.2345, -math.inf, math.inf), ("1.23", "-inf", "inf")),
        ((0.0, 0.0, 0.0), ("0", "0", "0")),
    ],
)
def test_examples(values, written):
    assert round_estimate(*values) == written


@given(st.floats(-1e3, 1e3), st.floats(1e-3, 1e3), st.integers(-30, 30))
def test_rounding_moves_nothing_by_over_a_twentieth_of_the_half_width(centre, half, power):
    values = [x * 10.0**power for x in (centre, centre - half, centre + half)]
    written = list(map(float, round_estimate(*values)))
    assert written == pytest.approx(values, rel=0, abs=0.051 * half * 10.0**power)
