"""The default judge: a small learned model that ships with Limpet."""

from judge.local.model import ModelError
from judge.local.scoring import LocalJudge

__all__ = ["LocalJudge", "ModelError"]
