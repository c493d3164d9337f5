"""Scanning on Ray."""
