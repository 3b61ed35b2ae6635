"""Fixtures for all tests. Those built on outside data skip where it is absent."""

import json
import signal
from pathlib import Path

import hypothesis
import matplotlib
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx

SHARED = Path(__file__).resolve().parents[2] / "shared"

# A background process starts with SIGINT ignored, and some tests send that signal.
signal.signal(signal.SIGINT, signal.default_int_handler)
matplotlib.use("Agg")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the outside data sets and reference results in ../shared")
    return SHARED


@pytest.fixture
def dental(shared):
    return pd.read_csv(shared / "data" / "dental.csv")


@pytest.fixture(scope="session")
def reference(shared):
    """The results of bnlearn 5.1 on the dental table."""
    return json.loads((shared / "reference" / "malocclusion.json").read_text())


@pytest.fixture
def dental_constraints(reference):
    """The prior knowledge of the malocclusion analysis."""
    stored = reference["constraints"]
    return gbnx.Constraints(
        tiers=stored["tiers"], forbidden=[("dT", "Treatment")], required=stored["whitelist"]
    )


@pytest.fixture
def dental_model(reference):
    """The malocclusion network with bnlearn's parameters."""
    model = nx.DiGraph()
    for node, fitted in reference["fit"]["nodes"].items():
        model.add_node(node, intercept=fitted["intercept"], sigma=fitted["sd"])
    for node, fitted in reference["fit"]["nodes"].items():
        for parent, slope in dict(fitted["coefficients"]).items():
            model.add_edge(parent, node, coefficient=slope)
    return model


@pytest.fixture
def collider():
    """200 simulated rows of a -> c <- b, c -> d."""
    a, b, e, f = np.random.default_rng(0).normal(size=(4, 200))
    return pd.DataFrame({"a": a, "b": b, "c": a + b + e, "d": a + b + e + f})
