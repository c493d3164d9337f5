"""Listing a folder, and decoding its photos."""
