"""Everything that depends on the question alone."""
