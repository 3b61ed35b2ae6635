"""Tests whose answers are known."""

from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def oracle():
    """From a DAG, a table of noise over its nodes and a test that answers by d-separation."""

    def build_oracle(truth, seed=0):
        @cache
        def compute_p_value(x, y, given):
            return float(nx.is_d_separator(truth, {x}, {y}, set(given)))

        noise = np.random.default_rng(seed).normal(size=(5, len(truth)))
        return pd.DataFrame(noise, columns=list(truth)), compute_p_value

    return build_oracle
