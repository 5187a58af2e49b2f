"""Measure what Limpet saves and what it risks."""

PANEL = "Measure"
