"""Learning a graph from a table: scores, operators, the learners, and averaging."""
