"""`python -m fuzz TARGET [CORPUS_DIR] [-max_total_time=SECONDS]`, with the `fuzz` extra. The flags are libFuzzer's."""

import sys

import atheris

with atheris.instrument_imports(include=["policies", "proxy"]):
    from fuzz.properties import TARGETS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
target = TARGETS[sys.argv.pop(1)]
atheris.Setup([*sys.argv, "-timeout=10"], target)
atheris.Fuzz()
