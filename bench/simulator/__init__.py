"""A strict stand-in for the model providers and the judges' services. It shares no code with the proxy."""

from bench.simulator.faults import Fault
from bench.simulator.judges import Scorer, lexical_score
from bench.simulator.log import Received, Usage
from bench.simulator.model import Call, Model, Prompt, Reply, Result, Text, Tool, scripted
from bench.simulator.options import Options
from bench.simulator.server import Simulator
from bench.simulator.tokens import estimate_tokens

__all__ = [
    "Call",
    "Fault",
    "Model",
    "Options",
    "Prompt",
    "Received",
    "Reply",
    "Result",
    "Scorer",
    "Simulator",
    "Text",
    "Tool",
    "Usage",
    "estimate_tokens",
    "lexical_score",
    "scripted",
]
