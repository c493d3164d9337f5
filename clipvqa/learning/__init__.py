"""Learning from labels. torch is imported only when a run starts."""
