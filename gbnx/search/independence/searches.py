"""The independence-based learners on arrays: find candidate links, prune them, and direct them."""

import math
import sys
from dataclasses import dataclass, replace

import numpy as np

from gbnx.data.samples import Sample
from gbnx.graphs.constraints import ConstraintMatrices
from gbnx.scores.gaussian import get_standard_penalty
from gbnx.scores.local import compute_max_parents
from gbnx.scores.scoring import Score
from gbnx.search.hill_climbing import MIN_ROWS_PER_COLUMN, HillClimb
from gbnx.search.independence.dependence import (
    AnyTests,
    Test,
    UserTests,
    check_options,
    prepare_tests,
    resolve_alpha,
    run_interruptibly,
    run_kernel,
)
from gbnx.search.independence.markov_blankets import METHODS, find_blankets
from gbnx.search.independence.orientation import orient_skeleton
from gbnx.search.independence.separating_sets import SeparatorState
from gbnx.search.independence.skeletons import Skeleton, prune_links, restrict_by_max_min
from gbnx.search.learner import Search
from gbnx.search.recommended import Learn
from gbnx.search.structure import Structure
from gbnx.support.types import BoolArray, Seed


class IndependenceSettings:
    """The default limits of the constraint-based learners.

    Attributes
    ----------
    max_conditioning
        The size of a conditioning set. The members of a larger blanket are mostly false positives.
    max_tests, max_tests_per_node, python_test_cost
        The budget of compiled tests, and how many of those a test in Python counts as.
    min_extended_bic_columns
        From this many columns, BIC keeps too many of the false positives of `mmhc`'s tests.
    """

    max_conditioning = 50
    max_tests, max_tests_per_node, python_test_cost = 300_000_000, 100_000, 30
    min_extended_bic_columns = 20


@dataclass(frozen=True)
class SeparatorSearch(Search):
    """`pc` on arrays. The other learners add a step that first narrows the candidate links."""

    test: Test = "t"
    alpha: float | None = None
    max_conditioning: int | None = None

    def __post_init__(self) -> None:
        check_options(self.test, self.alpha, self.max_conditioning)

    def run(self, sample: Sample, rules: ConstraintMatrices) -> Structure:
        structure = self._run_tests(sample, rules, orient=True)
        if not sample.intervention_flags:
            return structure
        # A score orients the links, since it uses the interventions as the tests cannot.
        allowed = rules.allowed & (structure.dag | structure.dag.T)
        linked = allowed & allowed.T
        fixed_links = ConstraintMatrices(allowed, allowed > linked, linked, rules.max_parents)
        return Structure.from_dag(Learn().run(sample, fixed_links).dag, rules, structure.details)

    def _run_tests(self, sample: Sample, rules: ConstraintMatrices, orient: bool) -> Structure:
        """Learn the links, and `orient` them or else return each as two opposite arcs."""
        settings, size = IndependenceSettings, len(sample.nodes)
        alpha, is_built_in = resolve_alpha(self.alpha, size), isinstance(self.test, str)
        max_conditioning, budget = self.max_conditioning, sys.maxsize
        if max_conditioning is None:
            max_conditioning = settings.max_conditioning
            budget = settings.max_tests + size * settings.max_tests_per_node
        tests = prepare_tests(sample, self.test, alpha, max_conditioning)
        budget //= settings.python_test_cost if isinstance(tests, UserTests) else 1
        limit = compute_max_parents(sample.moments.distinct_rows) if is_built_in else size
        required = rules.required | rules.required.T | rules.linked
        links = ((tests.marginal >= 1) & (rules.allowed | rules.allowed.T)) | required
        skeleton = Skeleton(links, required, tests.marginal.copy(), np.zeros_like(links))

        def search_links(stop: BoolArray) -> Structure:
            state = SeparatorState.from_budget(budget, stop, size)
            self._restrict_links(tests, state, skeleton)
            run_kernel(prune_links, tests, state, skeleton, skeleton.blankets.sum(axis=1))
            state.check_budget()
            dag = pattern = links
            if orient:
                dag, pattern = orient_skeleton(
                    tests, state, skeleton, rules, min(limit, rules.max_parents)
                )
            name, exhaustive = self.test if is_built_in else "custom", bool(state.is_exhaustive[0])
            return Structure(dag, pattern, {"test": name, "alpha": alpha, "exhaustive": exhaustive})

        return run_interruptibly(search_links, tests)

    def _restrict_links(self, tests: AnyTests, state: SeparatorState, skeleton: Skeleton) -> None:
        """Remove candidate links from `skeleton`, and set its `blankets` if they are complete."""


@dataclass(frozen=True)
class BlanketSearch(SeparatorSearch):
    """Grow-Shrink and the IAMB family: only nodes in each other's blankets can be linked."""

    method: str = "iamb"

    def _restrict_links(self, tests: AnyTests, state: SeparatorState, skeleton: Skeleton) -> None:
        links, required, _, blankets = skeleton
        method, targets = METHODS.index(self.method), np.arange(len(links))
        _, is_full = run_kernel(
            find_blankets, tests, method, targets, required, blankets, state.stop
        )
        links &= blankets & blankets.T
        blankets &= blankets.T & (not is_full)  # A full blanket may lack a separating set.


@dataclass(frozen=True)
class MaxMinHillClimb(SeparatorSearch):
    """`mmhc` on arrays: hill climbing chooses among the links, and directs them."""

    alpha: float | None = 0.05
    score: Score | None = None
    arc_penalty: float | None = None
    restarts: int = 3
    tabu: int = 50
    seed: Seed = 0
    progress: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._build_hill_climb()  # Validates its options before any test is made.

    def run(self, sample: Sample, rules: ConstraintMatrices) -> Structure:
        skeleton = self._run_tests(sample, rules, orient=False)
        climb, size = self._build_hill_climb(), len(sample.nodes)
        has_default_score = self.score is None and self.arc_penalty is None
        is_wide = size >= IndependenceSettings.min_extended_bic_columns
        if has_default_score and is_wide and size <= sample.moments.rows / MIN_ROWS_PER_COLUMN:
            penalty = get_standard_penalty("bic", sample.moments.rows, size) + math.log(size) / 2
            climb = replace(climb, score="ebic", arc_penalty=penalty)
        result = climb.run(sample, replace(rules, allowed=rules.allowed & skeleton.pattern))
        return replace(result, details=skeleton.details | result.details)

    def _restrict_links(self, tests: AnyTests, state: SeparatorState, skeleton: Skeleton) -> None:
        run_kernel(restrict_by_max_min, tests, state, skeleton)

    def _build_hill_climb(self) -> HillClimb:
        return HillClimb(
            score=self.score,
            arc_penalty=self.arc_penalty,
            restarts=self.restarts,
            tabu=self.tabu,
            seed=self.seed,
            progress=self.progress,
        )
