"""A bad seed gets the same clear error from every call."""

import pytest

import gbnx


@pytest.mark.parametrize("seed", [-1, 0.5, "1"])
def test_a_bad_seed_is_named(seed):
    model = gbnx.random_network(3, seed=0)
    data = gbnx.sample(model, 50, seed=0)
    for call, given in [
        (gbnx.random_dag, [3]),
        (gbnx.random_network, [3]),
        (gbnx.sample, [model, 5]),
        (gbnx.bootstrap, [data]),
    ]:
        with pytest.raises((TypeError, ValueError), match="seed must be a whole number"):
            call(*given, seed=seed)
