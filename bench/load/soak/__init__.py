"""Runs many conversations through a proxy that is killed again and again, and checks them at the provider."""
