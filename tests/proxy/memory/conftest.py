from tests.support.memory import memory

__all__ = ["memory"]
