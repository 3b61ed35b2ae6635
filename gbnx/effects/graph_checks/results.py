"""What `check_graph` returns, and its text form."""

from dataclasses import dataclass, field

import pandas as pd

from gbnx.support.types import Arc

__all__ = ["GraphCheck"]

MAX_PRINTED_TESTS = 8


@dataclass(frozen=True, repr=False)
class GraphCheck:
    """The result of `check_graph`. A statistic that does not apply is None.

    Attributes
    ----------
    tests
        A row for each pair that the graph makes independent, worst first: ``x``, ``y``, ``given``,
        the partial ``correlation``, a chi-squared ``statistic`` with its ``df`` and ``p_value``,
        and that corrected for the number of tests by Holm's method, as ``adjusted_p_value``.
    rejected
        Whether `overall_p_value` is at most `alpha`.
    overall_p_value
        For the graph as a whole. Simes' method combines the worst test, which detects one large
        violation, with the Bartlett-corrected chi-squared, which detects many small ones. Unless
        the table is linear and Gaussian, it is the worst test's alone.
    mends
        If the graph is rejected, the one or two arcs that would improve its fit most. The data
        seldom distinguish such an arc from an unmeasured common cause.
    chi_square, df, p_value, cfi, rmsea, srmr
        The fit indices of path analysis, for a linear model of complete, independent rows without
        latent nodes.
    """

    tests: pd.DataFrame = field(compare=False)
    alpha: float
    overall_p_value: float
    mends: tuple[Arc, ...]
    chi_square: float | None = None
    df: int | None = None
    p_value: float | None = None
    cfi: float | None = None
    rmsea: float | None = None
    srmr: float | None = None

    @property
    def rejected(self) -> bool:
        return self.overall_p_value <= self.alpha

    def verdict(self) -> str:
        """Return the outcome in a sentence or two."""
        if not (count := len(self.tests)):
            return "The graph implies no independence that these data can test."
        tested = f"{count:,} implied independence{'s' * (count > 1)}"
        p_value = _format_p_value(self.overall_p_value)
        if not self.rejected:
            return f"The data do not reject the graph ({p_value}, {tested})."
        failed = int((self.tests["adjusted_p_value"] <= self.alpha).sum())
        detail = f"{failed:,} of {tested} failed" if failed else f"its {tested} fail together"
        arcs = " and ".join(f"{tail} -> {head}" for tail, head in self.mends)
        advice = f" Adding {arcs} would mend it most." if arcs else ""
        return f"The data reject the graph ({p_value}): {detail}.{advice}"

    def __repr__(self) -> str:
        lines = [self.verdict()]
        if self.df and self.p_value is not None:
            lines.append(
                f"χ² {self.chi_square:.1f} on {self.df:,} df ({_format_p_value(self.p_value)}), "
                f"CFI {self.cfi:.3f}, RMSEA {self.rmsea:.3f}, SRMR {self.srmr:.3f}"
            )
            if self.p_value <= self.alpha < self.overall_p_value:
                lines.append("χ² assumes straight lines, normal noise and many rows.")
        for test in self.tests.head(MAX_PRINTED_TESTS).itertuples():
            given = f", given {', '.join(map(str, test.given))}" if test.given else ""
            lines.append(
                f"  {test.x} and {test.y}{given}: r = {test.correlation:.2f}, "
                f"adjusted {_format_p_value(test.adjusted_p_value)}"
            )
        if (hidden_count := len(self.tests) - MAX_PRINTED_TESTS) > 0:
            lines.append(f"  and {hidden_count:,} more")
        return "\n".join(lines)


def _format_p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"
