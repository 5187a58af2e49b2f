from tests.support.stores import postgres, settings, store

__all__ = ["postgres", "settings", "store"]
