"""The command line and the launchers."""

import policies.released  # noqa: F401
