"""Cross-validation, effects, missing cells, and tables too large for memory."""

import warnings
from functools import partial

import numpy as np

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import (
    CONSTRAINTS,
    CONSTRAINTS_IN_R,
    FEATURES,
    add_missing_values,
    as_linear_gaussian,
    read_real_table,
    simulate_random_table,
)
from benchmarks.peers import RPeer

TITLE = "Validation, effects, missing cells and moments"


def build_bn_cv_peer(target, options=""):
    loss = f'loss = "cor", loss.args = list(target = {target}, predict = "exact")'
    return f'bn.cv(data, "hc", k = 10, {loss}{options})'


def learn_from_chunks(rows):
    chunk = np.random.default_rng(0).normal(size=(100_000, 50))
    return lambda: gbnx.Moments.from_chunks(chunk.copy() for _ in range(rows // len(chunk)))


def generate_rows():
    warnings.simplefilter("ignore", gbnx.GbnxWarning)  # Some directions are open.
    dental = read_real_table("dental.csv")
    validate = partial(gbnx.cross_validate, learner=gbnx.hill_climb, seed=1, progress=False)
    constraint_arguments = ", runs = 10, algorithm.args = list(whitelist = wl, blacklist = bl)"
    each_target = f"for (t in names(data)[c(1:6, 8)]) {build_bn_cv_peer('t', constraint_arguments)}"
    validate_seven_targets = partial(
        validate, constraints=CONSTRAINTS, targets=[*FEATURES, "Growth"], runs=10
    )
    peers = [RPeer(each_target, CONSTRAINTS_IN_R, "bnlearn (relearns for each target)")]
    for name, call in (
        ("all Gaussian", lambda: validate_seven_targets(as_linear_gaussian(dental))),
        ("two nodes logistic, in gbnx alone", partial(validate_seven_targets, dental)),
    ):
        job = "`cross_validate` of `hill_climb`, 10 × 10"
        yield BenchmarkRow(job, f"dental, 7 targets, {name}", call, dental, peers)
    for name, data in (
        ("1,000 × 50", simulate_random_table(50, seed=1)),
        ("sachs, 7,466 × 11", read_real_table("sachs.tsv")),
    ):
        width = data.shape[1]
        peer = RPeer(
            build_bn_cv_peer("names(data)[1]"), name=f"bnlearn (1 target, × {width})", times=width
        )
        call = partial(validate, data)
        yield BenchmarkRow(
            "`cross_validate` of `hill_climb`, 10", f"{name}, all targets", call, data, [peer]
        )
    large = simulate_random_table(500, 5000, seed=2)
    yield BenchmarkRow(
        "`cross_validate` of `hill_climb`, 10", "5,000 × 500, all targets", partial(validate, large)
    )

    effect = partial(gbnx.estimate_effect, seed=1, progress=False)
    call = partial(effect, dental, "Treatment", "dANB", constraints=CONSTRAINTS)
    yield BenchmarkRow("`estimate_effect`", "dental, with constraints", call)
    call = partial(effect, dental, "dANB", "dIMPA")
    yield BenchmarkRow("`estimate_effect`", "dental", call)
    call = partial(effect, simulate_random_table(30, seed=3), "x0", "x1")
    yield BenchmarkRow("`estimate_effect`", "1,000 × 30", call, slow=True)

    for name, data in (
        ("dental", dental),
        ("1,000 × 50", simulate_random_table(50, seed=4)),
    ):
        incomplete = add_missing_values(data)
        for learner in (gbnx.learn, gbnx.hill_climb):
            job, call = (
                f'`{learner.__name__}(missing="em")`',
                partial(learner, incomplete, missing="em"),
            )
            yield BenchmarkRow(
                job, f"{name}, 20% missing", call, incomplete, [RPeer("structural.em(data)")]
            )
    call = partial(
        gbnx.learn, add_missing_values(simulate_random_table(100, 10_000, seed=5)), missing="em"
    )
    yield BenchmarkRow('`learn(missing="em")`', "10,000 × 100, 20% missing", call)

    for count in (100_000, 1_000_000, 10_000_000):
        yield BenchmarkRow("`Moments.from_chunks`", f"{count:,} × 50", learn_from_chunks(count))
