"""Adapting to a stream of questions without labels."""
