"""What a user installs works away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import typer

from tests.support.proxy import ROOT

PACKAGES = ("policies", "judge", "proxy", "bench", "limpet")


def test_the_wheel_holds_every_file_and_runs_the_demo(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env={"HOME": os.environ["HOME"]}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    run(
        shutil.which("uv", path=sysconfig.get_path("scripts")),
        "pip",
        "install",
        "--offline",
        "--no-deps",
        "--python",
        python,
        *tmp_path.glob("*.whl"),
    )
    [site] = (tmp_path / "env").glob("lib/*/site-packages")
    # The dependencies are borrowed. Their folder's own .pth files, which point at the checkout, are not read.
    (site / "dependencies.pth").write_text(str(Path(typer.__file__).parents[1]))

    files = [path for name in PACKAGES for path in (ROOT / name).rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert [path for path in files if not (site / path.relative_to(ROOT)).exists()] == []
    assert run(python, "-c", "import proxy; print(proxy.__file__)").startswith(str(site))
    assert "limpet:recall" in run(tmp_path / "env/bin/limpet", "demo")
