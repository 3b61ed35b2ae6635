"""Asking a report's What if? in a browser, for any test that needs the page's answers."""

from urllib.parse import urlencode

_READ_ANSWERS = """() => whatIf.answers && page.columns.map((column, node) => {
    const { name, levels, isDiscrete } = column;
    const [baseline, scenario = baseline] = whatIf.answers;
    const { means, errors, std, interval } = scenario[node];
    const unpack = (list) =>
        isDiscrete ? Object.fromEntries(levels.map((level, k) => [level, list[k]])) : list[0];
    return [name, { mean: unpack(means), error: unpack(errors), std, interval }];
})"""


def ask_what_if(chromium, path, given=None, do=None):
    """Open the report at `path` with a scenario, and return the answer for each column's name.

    An answer has `mean`, its simulation `error` (three standard errors), `std` and the 95%
    prediction `interval`. For a column with levels, `mean` and `error` are dicts by the level's
    text. If the page refuses the scenario, raise `ValueError` with its message.
    """
    parameters = []
    for mode, settings in ("given", given or {}), ("do", do or {}):
        for name, value in settings.items():
            parameters += [(mode, name), ("scenario", value)]
    page = chromium.new_page(offline=True)
    try:
        page.goto(f"{path.as_uri()}#{urlencode(parameters)}")
        page.wait_for_selector("#query[aria-busy=false]")
        if (answers := page.evaluate(_READ_ANSWERS)) is None:
            raise ValueError(" ".join(page.locator(".message, #source").all_inner_texts()).strip())
        return dict(answers)
    finally:
        page.close()
