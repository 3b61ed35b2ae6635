"""Gaussian Bayesian networks as plain networkx DiGraphs.

Functions take a graph or a table and return a new graph or a table. Each public name is imported
on first use.
"""

lazy from gbnx import plot
lazy from gbnx.data.columns import Support
lazy from gbnx.data.dataset import Dataset
lazy from gbnx.data.moments import Moments
lazy from gbnx.drawing.pictures import Drawing, draw, draw_comparison
lazy from gbnx.effects.estimation import estimate_effect, mediation
lazy from gbnx.effects.graph_checks.independence_checks import check_graph
lazy from gbnx.effects.graph_checks.results import GraphCheck
lazy from gbnx.effects.results import Effect, Mediation, NotIdentifiedError
lazy from gbnx.families.family import Family
lazy from gbnx.families.parameter_draws import Posterior
lazy from gbnx.families.registry import register_family
lazy from gbnx.fitting.gibbs import GibbsResult, Prior, gibbs_regression
lazy from gbnx.fitting.local_regression import regression
lazy from gbnx.fitting.network_fit import fit
lazy from gbnx.fitting.posterior import posterior
lazy from gbnx.fitting.summaries import Summary, summary
lazy from gbnx.graphs.blankets import markov_blanket
lazy from gbnx.graphs.comparison import Comparison, compare, shd
lazy from gbnx.graphs.constraints import Constraints
lazy from gbnx.graphs.equivalence import cpdag
lazy from gbnx.graphs.model_strings import from_model_string, to_model_string
lazy from gbnx.graphs.random import random_dag, random_network
lazy from gbnx.inference.answers import Distribution
lazy from gbnx.inference.causal import adjustment_set, counterfactual, intervene
lazy from gbnx.inference.open_directions import OpenDirectionError
lazy from gbnx.inference.prediction import impute, log_likelihood, predict
lazy from gbnx.inference.queries import query, sample
lazy from gbnx.inference.total_effects import total_effect, total_effects
lazy from gbnx.io.screening import Screening, screen, screen_dataset
lazy from gbnx.io.storage import load, save
lazy from gbnx.io.tables.reader import read_moments, read_table
lazy from gbnx.report.page import write_report
lazy from gbnx.scores.functions import FromRows
lazy from gbnx.scores.independence_tests import IndependenceTest, independence_test
lazy from gbnx.scores.scoring import score
lazy from gbnx.search.averaging import average
lazy from gbnx.search.bootstrapping import bootstrap
lazy from gbnx.search.hill_climbing import hill_climb
lazy from gbnx.search.independence.learned_blankets import BlanketStep, learn_markov_blanket
lazy from gbnx.search.independence.learners import (
    fast_iamb,
    grow_shrink,
    iamb,
    inter_iamb,
    mmhc,
    pc,
)
lazy from gbnx.search.operators import AddEdge, RemoveEdge, ReverseEdge, legal_moves, score_change
lazy from gbnx.search.orders.exact import exact_search
lazy from gbnx.search.orders.moves import MoveNode
lazy from gbnx.search.orders.order_search import order_search
lazy from gbnx.search.recommended import learn
lazy from gbnx.support.errors import GbnxWarning
lazy from gbnx.validation.cross_validation import CrossValidation, cross_validate

__all__ = [
    "AddEdge",
    "BlanketStep",
    "Comparison",
    "Constraints",
    "CrossValidation",
    "Dataset",
    "Distribution",
    "Drawing",
    "Effect",
    "Family",
    "FromRows",
    "GbnxWarning",
    "GibbsResult",
    "GraphCheck",
    "IndependenceTest",
    "Mediation",
    "Moments",
    "MoveNode",
    "NotIdentifiedError",
    "OpenDirectionError",
    "Posterior",
    "Prior",
    "RemoveEdge",
    "ReverseEdge",
    "Screening",
    "Summary",
    "Support",
    "adjustment_set",
    "average",
    "bootstrap",
    "check_graph",
    "compare",
    "counterfactual",
    "cpdag",
    "cross_validate",
    "draw",
    "draw_comparison",
    "estimate_effect",
    "exact_search",
    "fast_iamb",
    "fit",
    "from_model_string",
    "gibbs_regression",
    "grow_shrink",
    "hill_climb",
    "iamb",
    "impute",
    "independence_test",
    "inter_iamb",
    "intervene",
    "learn",
    "learn_markov_blanket",
    "legal_moves",
    "load",
    "log_likelihood",
    "markov_blanket",
    "mediation",
    "mmhc",
    "order_search",
    "pc",
    "plot",
    "posterior",
    "predict",
    "query",
    "random_dag",
    "random_network",
    "read_moments",
    "read_table",
    "register_family",
    "regression",
    "sample",
    "save",
    "score",
    "score_change",
    "screen",
    "screen_dataset",
    "shd",
    "summary",
    "to_model_string",
    "total_effect",
    "total_effects",
    "write_report",
]
