"""Time ``gbnx report`` beside the release and R, and What if? in Chromium.

Run ``python -m benchmarks.reports``, with GBNX_RELEASED and GBNX_RSCRIPT set.
"""

import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.inputs import EXAMPLES, SHARED, simulate_random_table
from benchmarks.jobs.workflow import IN_R
from benchmarks.peers import RSCRIPT
from benchmarks.processes import run_process
from benchmarks.released import get_release_directory

ROUNDS = 3

# Sets one column to its two quartiles or first levels, and waits for the first or the last answer.
_ASK = """async ([node, how, whole]) => {
    const { levels, examples } = page.columns[node];
    queryForm.clearRows();
    queryForm.addRow(node, how, (levels ?? examples).map(String));
    whatIf.answers = null;
    updateAnswers();
    while (getById("query").ariaBusy === "true" && (whole || !whatIf.answers))
        await whatIf.yieldToBrowser();
    whatIf.currentRequest = null;
}"""


def time_commands(directory):
    """Print the least CPU seconds of each command and its peers, which take turns."""
    simulate_random_table(100, 10_000).round(4).to_csv(directory / "gaussian.csv", index=False)
    tables = {
        "dental": [SHARED / "dental.csv", "-c", EXAMPLES / "malocclusion.toml"],
        "building": [SHARED / "residential-building.tsv"],
        "gaussian": ["gaussian.csv"],
    }
    print("| Table | Program | CPU seconds | Times gbnx's |\n|---|---|--:|--:|")
    for name, table in tables.items():
        command = [sys.executable, "-m", "gbnx", "report", *table, "--n-jobs", 1, "-o"]
        calls = {
            "gbnx": partial(run_process, [*command, f"{name}.html"], directory),
            "the release": partial(
                run_process,
                [*command, "old.html"],
                directory,
                PYTHONPATH=str(get_release_directory()),
            ),
        }
        for predict in ("bayes-lw", "exact") if name == "dental" else ():
            (directory / f"{predict}.R").write_text(IN_R.replace("PREDICT", predict))
            calls[f"bnlearn ({predict})"] = partial(
                run_process, [RSCRIPT, f"{predict}.R"], directory
            )
        rounds = [[call()[0] for call in calls.values()] for _ in range(ROUNDS)]
        min_seconds = list(map(min, zip(*rounds, strict=True)))
        for program, seconds in zip(calls, min_seconds, strict=True):
            print(
                f"| {name} | {program} | {seconds:.1f} | {seconds / min_seconds[0]:.1f} |",
                flush=True,
            )


def time_queries(directory):
    """Print the median and the longest CPU time of the page, over every tenth column."""
    print("\n| Page | Question | First answer, ms | Final answer, ms |\n|---|---|--:|--:|")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for name in "gaussian", "building":
            page = browser.new_page()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            page.goto((directory / f"{name}.html").as_uri())
            page.wait_for_selector("#query[aria-busy=false]")
            for mode in "given", "do":
                cells = []
                for whole in False, True:
                    times = [
                        _measure_latency(page, session, [node, mode, whole])
                        for node in range(5, 100, 10)
                    ]
                    cells.append(f"{statistics.median(times):,.0f} (at most {max(times):,.0f})")
                print(f"| {name} | {mode} | {' | '.join(cells)} |", flush=True)


def _measure_latency(page, session, question):
    def read_task_duration():
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    before = read_task_duration()
    page.evaluate(_ASK, question)
    return 1000 * (read_task_duration() - before)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        time_commands(Path(name))
        time_queries(Path(name))
