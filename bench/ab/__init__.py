"""The A/B bench: the same tasks under each arm, through the real proxy."""
