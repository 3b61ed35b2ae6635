import pytest

from gbnx.cli.messages import translate_keywords


@pytest.mark.parametrize(
    ("python", "expected"),
    [
        ("Dataset(data, kinds='gaussian')", "--kinds 'gaussian'"),
        ("Dataset(data, kinds={'a (b)': 'log'})", "--kinds 'a (b)=log'"),
        ("kinds={'a': 'gaussian', 'b': ['x', 'y']}", "--kinds a=gaussian --kinds b=x,y"),
        ("na_values={'x': -999, 'y z': 'NA'}", "--na-values x=-999 --na-values 'y z=NA'"),
        ("na_values={'x': [-9, -1]}", "--na-values x=-9 --na-values x=-1"),
        ("Dataset(data, groups=False)", "--no-groups"),
        ("Dataset(data, time=...) or Dataset(data, groups='id')", "--time or --groups 'id'"),
    ],
)
def test_keywords_become_options(python, expected):
    assert translate_keywords(f"Pass {python}.") == f"Pass {expected}."
