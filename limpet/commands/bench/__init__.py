"""Measure what Limpet saves and what it risks."""

PANEL = "Measure"
PANELS = {"On your own work": ("replay", "read", "ab", "probe", "report", "audit", "gate")}
OTHERS = "For Limpet's developers"
