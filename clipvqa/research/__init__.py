"""Test-time adaptation, domain alignment and entailment. Only the commands that ask for them import them."""
