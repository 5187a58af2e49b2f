from tests.support.evaluations import evaluate
from tests.support.simulator import simulator

__all__ = ["evaluate", "simulator"]
