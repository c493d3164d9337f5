"""What a learned correction is, how it applies, and its files."""
