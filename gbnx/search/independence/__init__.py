"""Constraint-based structure learning, from tests of conditional independence.

`dependence` prepares the tests for a search. `markov_blankets` grows blankets, `skeletons` prunes
the links by the `separating_sets` of their ends, `colliders` weighs the evidence for directions,
and `orientation` turns that into a DAG. `searches` combines them, and `learners` and
`learned_blankets` hold the public functions.
"""
