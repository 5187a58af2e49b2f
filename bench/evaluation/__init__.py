"""What the continuity, handoff and horizon evaluations share: a model to ask, and the course of a run."""
