import pytest

from tests.support.simulator import simulator

pytest.register_assert_rewrite("tests.e2e.rig")

__all__ = ["simulator"]
