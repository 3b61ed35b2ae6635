"""Tetrad's BOSS as a peer: one warm JVM, on one thread, for any number of tables.

GBNX_TETRAD_JAR names Tetrad 7.6.8's jar, JAVA_HOME a Java 21, and GBNX_PEER_PYTHON has JPype.
"""

import os
from dataclasses import dataclass
from functools import cache

import pandas as pd
from scipy.special import ndtri

from benchmarks import untidy
from benchmarks.peers import PEER_PYTHON
from benchmarks.worker import Worker

_START = """
import time, jpype
jpype.startJVM("-XX:+UseSerialGC", "-XX:ActiveProcessorCount=1", classpath=[jar])
java, tetrad = jpype.JPackage("java"), jpype.JPackage("edu").cmu.tetrad

def boss(columns, levels, score, penalty, starts):
    start = time.process_time()
    variables = java.util.ArrayList()
    numbers = jpype.JArray(jpype.JDouble, 2)(len(columns))
    codes = jpype.JArray(jpype.JInt, 2)(len(columns))
    for j, (column, count) in enumerate(zip(columns, levels)):
        if count:
            variables.add(tetrad.data.DiscreteVariable(f"x{j}", count))
            codes[j] = jpype.JInt[:](column)
        else:
            variables.add(tetrad.data.ContinuousVariable(f"x{j}"))
            numbers[j] = jpype.JDouble[:](column)
    box = tetrad.data.MixedDataBox(variables, len(columns[0]), numbers, codes)
    options = tetrad.util.Parameters()
    options.set("penaltyDiscount", java.lang.Double(penalty))
    wrapper = getattr(tetrad.algcomparison.score, score + "BicScore")()
    search = tetrad.search.Boss(wrapper.getScore(tetrad.data.BoxDataSet(box, variables), options))
    search.setNumThreads(1)
    search.setNumStarts(starts)
    tetrad.util.RandomUtil.getInstance().setSeed(1)
    search.setVerbose(False)
    found = tetrad.search.PermutationSearch(search).search()
    seconds, arcs = time.process_time() - start, []
    for edge in found.getEdges():
        u, v = (int(str(node.getName())[1:]) for node in (edge.getNode1(), edge.getNode2()))
        arcs += [(a, b) for a, b, tail in [(u, v, edge.getNode1()), (v, u, edge.getNode2())]
                 if not edge.pointsTowards(tail)]
    return dict(arcs=arcs, seconds=seconds)
"""


@dataclass(frozen=True)
class Tetrad:
    """BOSS with a `score`, a `penalty` discount and so many `starts`; the rest is Tetrad's default.

    Numbers go in on a `scale`: "raw", "ranks", or "normal scores" of the ranks. Text columns are
    discrete. Ranking is not counted in the time.
    """

    score: str = "BasisFunction"
    scale: str = "normal scores"
    penalty: float = 2
    starts: int = 1

    @property
    def setting(self):
        starts = f", {self.starts} starts" if self.starts > 1 else ""
        return f"{self.score}, {self.scale}, {self.penalty:g}{starts}"

    @property
    def name(self):
        return f"Tetrad ({self.setting})"

    def run_search(self, data):
        """Return the CPDAG's `arcs` by position, with open links both ways, and CPU `seconds`."""
        return self._search_in_jvm(_start_jvm(), data)

    def measure_seconds(self, data):
        return min(self.run_search(data)["seconds"] for _ in range(2))

    def _search_in_jvm(self, jvm, data):
        columns, levels = [], []
        for _, column in data.items():
            if pd.api.types.is_numeric_dtype(column):
                ranks = (column.rank() - 0.5) / len(column)
                scaled = {"raw": column, "ranks": ranks, "normal scores": ndtri(ranks)}[self.scale]
                columns.append(scaled.astype(float).tolist())
                levels.append(0)
            else:
                codes, labels = pd.factorize(column, sort=True)
                columns.append(codes.tolist())
                levels.append(len(labels))
        job = columns, levels, self.score, self.penalty, self.starts
        return jvm.run("result = boss(*job)", job=job)


SETTINGS = [
    Tetrad(score, scale, penalty)
    for score, scales, penalties in [
        ("DegenerateGaussian", ("raw", "normal scores"), (1, 2, 4)),
        ("BasisFunction", ("raw", "ranks", "normal scores"), (1, 2, 4)),
    ]
    for scale in scales
    for penalty in penalties
] + [
    Tetrad("BasisFunction", "ranks", 0.5),
    Tetrad("DegenerateGaussian", "raw", 2, starts=5),
    Tetrad("DegenerateGaussian", "normal scores", 2, starts=5),
]


@cache
def _start_jvm():
    jvm = Worker(PEER_PYTHON, os.environ)
    jvm.run(_START, jar=os.path.abspath(os.environ["GBNX_TETRAD_JAR"]))
    for score in ("DegenerateGaussian", "BasisFunction") * 2:
        Tetrad(score)._search_in_jvm(jvm, untidy.simulate_table("all")[1])
    return jvm
