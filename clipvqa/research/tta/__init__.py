"""Test-time adaptation: TDS, READ and their baselines."""
