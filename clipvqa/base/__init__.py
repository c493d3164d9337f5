"""What every part needs: arrays, batches, digests, notices, and reading and writing files."""
