"""The settings of the encoding selection."""


class EncodingSettings:
    """The settings of `select_encoding`. Penalties and margins are in units of log-likelihood.

    Attributes
    ----------
    max_effective_rows
        The selection's rows count as so many at most: with more, every approximate encoding would
        be rejected in favor of a more flexible one.
    max_kurtosis
        A column with a higher kurtosis is always replaced by its normal scores.
    max_autocorrelation
        A column with a higher one is never replaced, since its ranks would mostly measure time.
    max_tie_share
        A column with this share of its rows on one value has no density, so no negentropy.
    spline_penalty
        The penalty of a spline between linked nodes, if it had one coefficient.
    max_spline_candidates
        The number of unlinked nodes that are tested as spline parents of each node.
    spurious_spline_share
        Splines on reversed linear arcs can gain this share of the negentropy of their ends, so
        splines are kept only if they gain more.
    orientation_margin, orientation_penalty
        An arc whose reverse fits better by the margin gets the penalty, which is enough to break a
        tie between equivalent graphs, but not to add an arc.
    categorical_child_penalty
        Breaks exact ties in favor of arcs from categorical to numeric nodes.
    misfit_rows, misfit_decay
        At `misfit_rows` rows, misspecification doubles the penalty of a link between nodes within
        two steps. Each further step multiplies that excess by `misfit_decay`.
    """

    max_effective_rows = 1000
    max_kurtosis = 30.0
    max_autocorrelation = 0.9
    max_tie_share = 0.1
    spline_penalty = 6.0
    max_spline_candidates = 3
    spurious_spline_share = 0.4
    orientation_margin, orientation_penalty = 8.0, 3.0
    categorical_child_penalty = 0.05
    misfit_rows, misfit_decay = 2500, 0.25
