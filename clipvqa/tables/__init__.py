"""Items, labels and results, and the formats of their files."""
