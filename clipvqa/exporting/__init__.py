"""Handing results over: final answers as a table, a page, or a folder of photos."""
