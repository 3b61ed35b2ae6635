"""Time gbnx beside its peers, and write the tables of benchmarks/results/speed.md."""

import argparse
import importlib
import os
import pkgutil
import re
from pathlib import Path

from benchmarks import jobs

PAGE = Path(__file__).resolve().parent / "results" / "speed.md"
TOPICS = [module.name for module in pkgutil.iter_modules(jobs.__path__)]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; all by default")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("-k", default="", help="only rows whose job and input match this pattern")
    choice.add_argument("--write", action="store_true", help="replace the recorded tables")
    parser.add_argument("--released", action="store_true", help="time beside GBNX_RELEASED alone")
    parser.add_argument("--slow", action="store_true", help="with --released, the slowest rows too")
    options = parser.parse_args()
    if options.released and options.write:
        parser.error("--write records the peers' times, so it cannot go with --released")

    # Set before numpy loads, and inherited by the peers.
    for library in ("OMP", "OPENBLAS", "MKL", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    from benchmarks.harness import HEADER, measure_row
    from benchmarks.slowdowns import compare_with_release

    if options.released:
        raise SystemExit(compare_with_release(options.topics or TOPICS, options.k, options.slow))

    for topic in options.topics or TOPICS:
        module = importlib.import_module(f"benchmarks.jobs.{topic}")
        lines = [f"## {module.TITLE}", "", HEADER]
        print(*lines, sep="\n", flush=True)
        for row in module.generate_rows():
            if re.search(options.k, f"{row.job} {row.input}"):
                lines.append(measure_row(row))
                print(lines[-1], flush=True)
        if options.write:
            before, _, after = PAGE.read_text().split(mark := f"<!-- {topic} -->")
            PAGE.write_text("\n".join([before + mark, *lines, "", mark + after]))


if __name__ == "__main__":
    main()
