"""A strict stand-in for the model providers and the judges."""
