"""The eight scenarios of ContinuityBench v0.1, on a fixture of our own."""
