"""Runs recorded conversations through the real pipeline, and measures what was cut and what was missed."""
