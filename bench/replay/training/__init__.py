"""Trains the local judge on what agents went on to use."""
