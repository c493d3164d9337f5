"""Labels: which rows to ask for, their file, their splits, and what they say of an adapter."""
