"""Invalid families are rejected when they are registered. Valid ones are in test_conformance.py."""

import pytest

import gbnx
from gbnx.data.columns import KINDS

METHODS = {"get_distribution": lambda self, predictor: None, "get_glm_family": lambda self: None}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (METHODS, "Invalid.kind must be a name"),
        (METHODS | {"kind": "log"}, "that gbnx does not use, not 'log'"),
        (METHODS | {"kind": "new", "support": (0, 1)}, "must be a gbnx.Support"),
        (METHODS | {"kind": "new", "support": gbnx.Support(levels=(0, 1))}, "without levels"),
        (METHODS | {"kind": "new", "parent_transform": "logit"}, "parent_transform must be one of"),
        ({"kind": "new"}, "must define the method get_distribution"),
    ],
)
def test_an_invalid_family_is_not_registered(attributes, message):
    before = dict(KINDS)
    with pytest.raises((TypeError, ValueError), match=message):
        gbnx.register_family(type("Invalid", (gbnx.Family,), attributes))
    assert before == KINDS


def test_only_a_subclass_can_be_registered():
    with pytest.raises(TypeError, match="family must be a subclass"):
        gbnx.register_family("gamma")
