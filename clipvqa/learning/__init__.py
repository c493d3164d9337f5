"""From labels to an adapter: picking, verdicts, audits, heads and BiNor."""
