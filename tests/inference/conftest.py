"""Small networks, and the textbook formulas that the fast code is checked against."""

import networkx as nx
import numpy as np
import pytest

import gbnx


class DenseReference:
    """Dense matrices and explicit inverses: slow and fragile, but easy to verify."""

    @staticmethod
    def build_network(arcs=(), **sigmas):
        model = nx.DiGraph()
        model.add_nodes_from((node, {"intercept": 0.0, "sigma": s}) for node, s in sigmas.items())
        model.add_weighted_edges_from(arcs, weight="coefficient")
        return model

    @staticmethod
    def generate_network(seed, nodes=7, exact=0.0):
        """Return a network with intercepts, in which a share of the nodes has no noise."""
        rng = np.random.default_rng(seed)
        model = gbnx.random_network(nodes, degree=3, seed=seed)
        for attributes in model.nodes.values():
            attributes["intercept"] = float(rng.normal())
            attributes["sigma"] *= bool(rng.random() >= exact)
        return model

    @staticmethod
    def compute_joint(model):
        paths = np.linalg.inv(np.eye(len(model)) - nx.to_numpy_array(model, weight="coefficient"))
        intercept, sigma = np.array([(a["intercept"], a["sigma"]) for a in model.nodes.values()]).T
        return intercept @ paths, paths.T * sigma**2 @ paths

    @classmethod
    def compute_conditional(cls, model, row):
        """Return the mean and covariance of all nodes given the cells of `row` that are not NaN."""
        mean, covariance = cls.compute_joint(model)
        observed = ~np.isnan(row)
        inverse = np.linalg.pinv(
            covariance[np.ix_(observed, observed)], rcond=1e-11, hermitian=True
        )
        gain = covariance[:, observed] @ inverse
        return mean + gain @ (row - mean)[observed], covariance - gain @ covariance[observed]

    @staticmethod
    def rescale_network(model, units, shift=0.0):
        changed = model.copy()
        for node, attributes in changed.nodes.items():
            attributes["sigma"] *= units[node]
            attributes["intercept"] = attributes["intercept"] * units[node] + shift
        for tail, head, attributes in changed.edges(data=True):
            attributes["coefficient"] *= units[head] / units[tail]
            changed.nodes[head]["intercept"] -= attributes["coefficient"] * shift
        return changed


@pytest.fixture(scope="session")
def dense_reference():
    return DenseReference


@pytest.fixture
def pair_model():
    return DenseReference.build_network([("a", "b", 1.0)], a=1.0, b=1.0)


@pytest.fixture
def sum_model():
    """Independent a and b, their exact sum t, and y = t + noise."""
    arcs = [("a", "t", 1.0), ("b", "t", 1.0), ("t", "y", 1.0)]
    return DenseReference.build_network(arcs, a=1.0, b=1.0, t=0.0, y=1.0)
