"""Learning from labels: BiNor, BitFit, full tuning and heads. torch is imported only when a run starts."""
