from tests.support.launchers import launchers
from tests.support.simulator import simulator

__all__ = ["launchers", "simulator"]
