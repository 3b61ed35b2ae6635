"""Writing an estimate with no more digits than its interval supports."""

import math

_FIXED_POINT_EXPONENTS = range(-6, 9)  # The powers of ten that are written without an exponent.
_DEFAULT_DIGITS = 3  # With no width to go by.


def round_estimate(estimate: float, low: float, high: float) -> tuple[str, str, str]:
    """Write all three to the place of the second significant digit of the interval's half width.

    Examples
    --------
    >>> round_estimate(3.46262, 2.60127, 4.32397)
    ('3.46', '2.60', '4.32')
    >>> round_estimate(15234.7, 9120.2, 21349.2)
    ('15200', '9100', '21300')
    """
    values, half_width = (estimate, low, high), (high - low) / 2
    if not 0 < half_width < math.inf:
        first, second, third = (f"{value + 0.0:.{_DEFAULT_DIGITS}g}" for value in values)
        return first, second, third
    size = max(abs(value) for value in values if math.isfinite(value))
    last_exponent = max(
        _compute_exponent(float(f"{half_width:.1e}")) - 1, _compute_exponent(size) - 14
    )
    first, second, third = (
        _format_to_exponent(value, last_exponent, _compute_exponent(size)) for value in values
    )
    return first, second, third


def round_ratio(estimate: float, low: float, high: float) -> tuple[str, str, str]:
    """Write a ratio as `round_estimate` does; if its interval is wide, each figure to two digits.

    Examples
    --------
    >>> round_ratio(0.983, 0.0453, 21.3)
    ('0.98', '0.045', '21')
    """
    values = estimate, low, high
    if not (0 < 3 * low < high < math.inf):
        return round_estimate(*values)
    powers = (_compute_exponent(float(f"{value:.1e}")) for value in values)
    first, second, third = (
        _format_to_exponent(x, p - 1, p) for x, p in zip(values, powers, strict=True)
    )
    return first, second, third


def format_estimate(estimate: float, low: float, high: float) -> str:
    """Write an estimate and its interval, `round_estimate`.

    Examples
    --------
    >>> format_estimate(0.03012, -0.0004, 0.0606)
    '0.030 (0.000 to 0.061)'
    """
    return "{} ({} to {})".format(*round_estimate(estimate, low, high))


def _compute_exponent(value: float) -> int:
    return math.floor(math.log10(value))


def _format_to_exponent(value: float, last_exponent: int, power: int) -> str:
    value = round(value, -last_exponent) + 0.0  # The sum turns -0 into 0.
    if power in _FIXED_POINT_EXPONENTS or not math.isfinite(value):
        return f"{value:.{max(-last_exponent, 0)}f}"
    return f"{value / 10.0**power:.{max(power - last_exponent, 0)}f}e{power:+03d}"
