"""Runs a coding client through a proxy, configuring that one process and nothing else."""
