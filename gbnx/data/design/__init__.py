"""How the rows of a table came about: in groups, in time, with weights, or by experiment."""
