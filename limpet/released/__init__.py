"""Thin wrappers that keep released signatures working. `policies.released` forwards the old names here. Internal."""
