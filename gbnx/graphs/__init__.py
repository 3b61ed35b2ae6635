"""Operations on graphs alone: attributes, constraints, equivalence classes and comparison."""
