"""Sampling, queries, prediction and effects."""

from functools import partial

import networkx as nx

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import (
    add_missing_values,
    as_linear_gaussian,
    read_published_network,
    read_real_table,
)
from benchmarks.peers import PythonPeer, RPeer, run_r

TITLE = "Sampling, queries and prediction"

DENTAL = (
    "[dT][Treatment][dGoPg|dT][Growth|dT][dANB|Growth:Treatment][dCoA|dANB:dGoPg]"
    "[dCoGo|dCoA:dT:Growth][dPPPM|dCoGo][dIMPA|dANB:dPPPM]"
)


def build_r_peer(model, call):
    """Time `call` in bnlearn, where ``fitted`` has the parameters of `model`."""
    nodes = []
    for node, fitted in model.nodes.items():
        terms = [f"`{u}` = {arc['coefficient']}" for u, arc in model.pred[node].items()]
        terms = ", ".join([f"`(Intercept)` = {fitted['intercept']}", *terms])
        nodes.append(f"`{node}` = list(coef = c({terms}), sd = {fitted['sigma']})")
    names = ",\n".join(f'"{name}"' for name in model)
    ends = ",\n".join(f'"{tail}", "{head}"' for tail, head in model.edges)
    parameters = ",\n".join(nodes)
    setup = f"""dag <- empty.graph(c({names}))
        arcs(dag) <- matrix(c({ends}), ncol = 2, byrow = TRUE)
        fitted <- custom.fit(dag, list({parameters}))"""
    return RPeer(call, setup)


def build_pybnesian_peer(model, call):
    """Time `call` in PyBNesian, where ``fitted`` has the parameters of `model`."""
    families = [
        (
            node,
            list(model.pred[node]),
            [fitted["intercept"], *(arc["coefficient"] for arc in model.pred[node].values())],
            fitted["sigma"] ** 2,
        )
        for node, fitted in model.nodes.items()
    ]
    setup = (
        "import pybnesian\n"
        f"fitted = pybnesian.GaussianNetwork({list(model)}, {list(model.edges)})\n"
        f"fitted.add_cpds([pybnesian.LinearGaussianCPD(*family) for family in {families}])"
    )
    return PythonPeer("PyBNesian", call, setup)


class RejectionSamplingPeer:
    """bnlearn's time to deliver `rows` draws, at the rate at which it keeps them of a million."""

    name = "bnlearn"

    def __init__(self, model, evidence, rows):
        call = f"cpdist(fitted, nodes = names(fitted), evidence = ({evidence}), n = 1e6)"
        self.peer = build_r_peer(model, call)
        self.rows = rows

    def measure_seconds(self, data):
        accepted_count = run_r(f"{self.peer.setup}\nset.seed(1)\nresult <- nrow({self.peer.call})")
        return self.peer.measure_seconds(data) * self.rows / accepted_count


def build_sparse_network(nodes, **options):
    return gbnx.random_network(nodes, **{"degree": 4, "seed": 0} | options)


def simulate_from_model(model, *arguments, **options):
    return gbnx.query(model, *arguments, **options).to_frame()


def generate_sampling_rows(dental):
    for name, model, n in [
        ("dental", dental, 1000),
        ("dental", dental, 1_000_000),
        ("500 nodes", build_sparse_network(500), 10_000),
        ("100 nodes, dense", build_sparse_network(100, degree=40), 10_000),
    ]:
        peers = [
            build_r_peer(model, f"rbn(fitted, {n})"),
            build_pybnesian_peer(model, f"fitted.sample({n}, 0)"),
        ]
        yield BenchmarkRow(
            "`sample`", f"{name}, {n:,} rows", partial(gbnx.sample, model, n), None, peers
        )
    hubs = build_sparse_network(5000, shape="hubs")
    yield BenchmarkRow(
        "`sample`", "5,000 nodes, hubs, 10,000 rows", partial(gbnx.sample, hubs, 10_000)
    )
    for job, given, in_bnlearn, n in [
        ("−0.1 < dGoPg < 0.1", {"dGoPg": (-0.1, 0.1)}, "abs(dGoPg) < 0.1", 10_000),
        ("−0.1 < dGoPg < 0.1", {"dGoPg": (-0.1, 0.1)}, "abs(dGoPg) < 0.1", 1_000_000),
        (
            "two intervals",
            {"dCoA": (12, None), "dGoPg": (None, 8)},
            "dCoA > 12 & dGoPg < 8",
            100_000,
        ),
        ("dCoA > dGoPg", lambda d: d["dCoA"] > d["dGoPg"], "dCoA > dGoPg", 100_000),
    ]:
        call = partial(gbnx.sample, dental, n, given=given)
        peers = [RejectionSamplingPeer(dental, in_bnlearn, n)]
        yield BenchmarkRow(f"`sample` given {job}", f"dental, {n:,} rows", call, None, peers)


def generate_query_rows(dental, data):
    peer = build_r_peer(
        dental, 'cpdist(fitted, nodes = "dCoGo", evidence = list(dGoPg = 0), method = "lw")'
    )
    call = partial(simulate_from_model, dental, "dCoGo", given={"dGoPg": 0})
    yield BenchmarkRow("`query`, points", "dental", call, None, [peer])
    for nodes, observed in [(500, 10), (5000, 10), (5000, 500), (5000, 2500), (5000, 4999)]:
        model = build_sparse_network(nodes)
        given = gbnx.sample(model, 1, seed=0).iloc[0, -observed:].to_dict()
        call = partial(simulate_from_model, model, list(model)[:5], given=given)
        yield BenchmarkRow("`query`, points", f"{nodes:,} nodes, {observed:,} observed", call)
    call = partial(simulate_from_model, model, given=dict(list(given.items())[:10]))
    yield BenchmarkRow("`query`, points", "all of 5,000 nodes, 10 observed", call)

    ecoli = read_published_network("ecoli70")
    prior = gbnx.query(ecoli)
    for count in (1, 2, 10, 20):
        given = {node: (low, None) for node, low in prior.mean.head(count).items()}
        call = partial(simulate_from_model, ecoli, given=given)
        yield BenchmarkRow("`query`, intervals", f"ecoli70, {count} bounded", call)
    answer = gbnx.query(dental, given={"dGoPg": (-0.1, 0.1)})
    yield BenchmarkRow(
        "`Distribution.quantile`", "dental, 1 bounded", partial(answer.quantile, 0.975)
    )
    posterior = gbnx.posterior(dental, data, draws=4000, seed=0)
    call = partial(simulate_from_model, posterior, given={"dGoPg": (-0.1, 0.1), "dT": 5})
    yield BenchmarkRow("`query`, posterior", "dental, 4,000 draws", call)


def generate_prediction_rows(dental):
    wine = read_real_table("wine-red.tsv")
    wine.columns = wine.columns.str.replace(r"\W", "_", regex=True)
    for name, model, n in [
        ("dental", dental, 1000),
        ("dental", dental, 100_000),
        ("wine", gbnx.fit(gbnx.hill_climb(wine), wine), len(wine)),
        ("100 nodes", build_sparse_network(100), 10_000),
    ]:
        data = wine if name == "wine" else gbnx.sample(model, n, seed=0)
        shape, target = f"{name}, {n:,} rows", next(iter(model))
        for method, predictors in (("exact", "all"), ("parents", "parents")):
            peer = build_r_peer(model, f'predict(fitted, "{target}", data, method = "{method}")')
            call = partial(gbnx.predict, model, data, target, predictors=predictors)
            yield BenchmarkRow(f"`predict`, {method}", shape, call, data, [peer])
        peers = [
            build_r_peer(model, "logLik(fitted, data, by.sample = TRUE)"),
            build_pybnesian_peer(model, "fitted.logl(data)"),
        ]
        yield BenchmarkRow(
            "`log_likelihood`", shape, partial(gbnx.log_likelihood, model, data), data, peers
        )

    for name, model, n in [
        ("dental", dental, 1000),
        ("dental", dental, 100_000),
        ("50 nodes", build_sparse_network(50), 10_000),
        ("500 nodes", build_sparse_network(500), 500),
    ]:
        data = add_missing_values(gbnx.sample(model, n, seed=0), 0.2)
        shape = f"{name}, {n:,} rows, 20% missing"
        peers = (
            [build_r_peer(model, 'impute(fitted, data, method = "exact")')]
            if data.size < 1e4
            else []
        )
        yield BenchmarkRow("`impute`", shape, partial(gbnx.impute, model, data), data, peers)
        yield BenchmarkRow("`predict`, every node", shape, partial(gbnx.predict, model, data))


def generate_effect_rows(dental):
    for name, model in [
        ("dental", dental),
        ("500 nodes", build_sparse_network(500)),
        ("5,000 nodes", build_sparse_network(5000)),
    ]:
        *_, cause, _, outcome = nx.dag_longest_path(model)
        data, do = gbnx.sample(model, 1000, seed=0), {cause: 1}
        peers = (
            [build_r_peer(model, f"mutilated(fitted, list({cause} = 1))")]
            if len(model) < 1000
            else []
        )
        yield BenchmarkRow("`intervene`", name, partial(gbnx.intervene, model, do), None, peers)
        call = partial(gbnx.counterfactual, model, data, do=do)
        yield BenchmarkRow("`counterfactual`", f"{name}, 1,000 rows", call)
        yield BenchmarkRow(
            "`total_effect`", name, partial(gbnx.total_effect, model, cause, outcome)
        )
        yield BenchmarkRow("`total_effects`", name, partial(gbnx.total_effects, model))
        yield BenchmarkRow(
            "`adjustment_set`", name, partial(gbnx.adjustment_set, model, cause, outcome)
        )


def generate_rows():
    data = as_linear_gaussian(read_real_table("dental.csv"))
    dental = gbnx.fit(gbnx.from_model_string(DENTAL), data)
    yield from generate_sampling_rows(dental)
    yield from generate_query_rows(dental, data)
    yield from generate_prediction_rows(dental)
    yield from generate_effect_rows(dental)
