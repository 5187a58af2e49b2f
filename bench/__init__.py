"""Measuring Limpet: the provider simulator, workloads, replay, audit and reports."""

import policies.released  # noqa: F401
