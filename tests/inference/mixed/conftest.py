"""Simulated mixed networks, and brute force to check the answers against."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gbnx
from gbnx.data.levels import encode_cells, get_level_values
from gbnx.families.registry import read_node_model
from gbnx.graphs.level_attribute import get_node_levels


class BruteForce:
    """Likelihood weighting, one node model at a time, with nothing in closed form."""

    def __init__(self, model, given=None, do=None, size=300_000, seed=0):
        rng, self.rows, log = np.random.default_rng(seed), {}, np.zeros(size)
        self.model = model
        for node in nx.topological_sort(model):
            local = read_node_model(model, node)
            above = np.reshape([self.rows[u] for u in local.parents], (-1, size))
            fixed_values = {**(given or {}), **(do or {})}
            if node not in fixed_values:
                self.rows[node] = local.sample(above, rng)
                continue
            levels = get_node_levels(model, node)
            value = (
                encode_cells(node, [fixed_values[node]], levels)[0]
                if levels
                else fixed_values[node]
            )
            self.rows[node] = np.full(size, float(value))
            if node not in (do or {}):
                log += local.log_density(self.rows[node], above)
        self.weights = np.exp(log)
        self.density = self.weights.mean()

    def condition_on(self, flags):
        fraction = self.weights @ flags / self.weights.sum()
        self.weights = self.weights * flags
        return fraction

    def assert_mean(self, actual, values, tolerance=0.0):
        """Assert that `actual` is the mean of `values`, to 4 standard errors plus `tolerance`."""
        weights = self.weights / self.weights.sum()
        mean = weights @ values
        error = np.sqrt(weights**2 @ (values - mean) ** 2)
        assert error <= 0.05 * np.sqrt(weights @ (values - mean) ** 2) + 1e-9, "Too few draws."
        assert abs(actual - mean) <= 4 * error + tolerance + 1e-9 * (1 + abs(mean)), (
            actual,
            mean,
            error,
        )

    def assert_answer(self, answer):
        frame = answer.to_frame()
        for node in answer.nodes:
            values = self.rows[node]
            if levels := get_node_levels(self.model, node):
                for level, fraction in zip(
                    get_level_values(levels), answer.probabilities(node), strict=True
                ):
                    self.assert_mean(fraction, values == level, answer.error + 1e-4)
            else:
                mean, std = frame.loc[node]
                self.assert_mean(mean, values, answer.error * std)
                self.assert_mean(std**2, (values - mean) ** 2, 2 * answer.error * std**2)


@pytest.fixture(scope="session")
def brute_force():
    return BruteForce


@pytest.fixture(scope="session")
def clinic_rows():
    """Simulated: every kind of node, a spline, and slopes and noise by level."""
    rng, size = np.random.default_rng(0), 1500
    e = rng.standard_normal((8, size))
    site, age = rng.choice(3, size, p=[0.5, 0.3, 0.2]), 50 + 10 * e[0]
    treated = rng.random(size) < expit(site - 1.0)
    dose = np.exp(0.3 * site + 0.02 * (age - 50) + 0.4 * e[1])
    level = 1 + (1 + site) * np.log(dose) + treated + (0.5 + 0.3 * site) * e[2]
    wave = 0.3 * (level - 2) ** 2 + 0.7 * e[3]
    grade = np.digitize(0.8 * level + rng.logistic(size=size), [1, 2.5])
    return pd.DataFrame(
        {
            "site": np.array(["A", "B", "C"])[site],
            "age": age,
            "treated": np.where(treated, "yes", "no"),
            "dose": dose,
            "level": level,
            "wave": wave,
            "ill": (rng.random(size) < expit(level - 2 + 0.3 * wave)) * 1,
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
            "visits": np.maximum(0.3 + 0.4 * level + e[4], 0) ** 2,
            "cost": np.exp(1 + 0.2 * level + 0.3 * grade + 0.3 * e[5]),
        }
    )


@pytest.fixture(scope="session")
def clinic(clinic_rows):
    G = gbnx.from_model_string(
        "[site][age][treated|site][dose|site:age][level|site:dose:treated][wave|level]"
        "[ill|level:wave][grade|level][visits|level][cost|level:grade]"
    )
    nx.set_node_attributes(G, {"dose": "log", "cost": "log", "visits": "sqrt"}, "kind")
    G.edges["level", "wave"]["curved"] = True
    G.edges["site", "level"].update(slopes_by_level=True, sigma_by_level=True)
    return gbnx.fit(G, clinic_rows)


@pytest.fixture(scope="session")
def build_network():
    def create_network(arcs, **nodes):
        """Each node is (kind, intercept) or (kind, intercept, sigma)."""
        model = nx.DiGraph()
        for node, attributes in nodes.items():
            model.add_node(
                node, **dict(zip(("kind", "intercept", "sigma"), attributes, strict=False))
            )
        model.add_weighted_edges_from(arcs, weight="coefficient")
        return model

    return create_network
