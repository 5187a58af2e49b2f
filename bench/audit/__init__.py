"""Checks recorded traffic against Limpet's promises, from the bodies alone.

It shares no code with the proxy or the simulator, so it cannot share a mistake with them.
"""

from bench.audit.report import Audit, Finding, RecordingAudit, RequestAudit
from bench.audit.run import audit

__all__ = ["Audit", "Finding", "RecordingAudit", "RequestAudit", "audit"]
