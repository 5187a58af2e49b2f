"""Finds seeded facts in up to a million tokens of real text, through a 32k window."""
