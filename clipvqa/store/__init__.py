"""The cache of stage results, and the indexes of folders."""
