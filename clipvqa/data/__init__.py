"""Images, folders, tables and output, and the small helpers that every part shares."""
