import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

from tests.support.proxy import ROOT, ProxyProcess


def call(printed, page, method="GET"):
    address, _, fragment = printed.strip().partition("#")
    headers = {"authorization": f"Bearer {fragment.partition('=')[2].partition('/')[0]}"}
    with build_opener(ProxyHandler({})).open(Request(f"{address}api/{page}", None, headers, method=method)) as reply:
        return json.load(reply)


@contextmanager
def dashboard(*words, **env):
    command = [sys.executable, "-m", "limpet", "dashboard", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT, env=os.environ | env) as process:
        try:
            yield process.stdout.readline()
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


def test_with_no_proxy_it_serves_itself_and_gives_the_browser_only_a_ticket(sample, tmp_path):
    (browser := tmp_path / "browser").write_text(
        f'#!/bin/sh\necho "$1" > {tmp_path}/part; mv {tmp_path}/part {tmp_path}/url'
    )
    browser.chmod(0o700)
    with dashboard(sample.marker, BROWSER=str(browser), LIMPET_PORT="0") as printed:
        assert printed.endswith(f"/r/{sample.marker}\n") and call(printed, "overview")["recorded"] == 2
        while not (tmp_path / "url").exists():
            time.sleep(0.01)
        opened = (tmp_path / "url").read_text()
        token = call(opened, "enter", "POST")["token"]
    assert token in printed and token not in opened


def test_it_uses_a_running_proxy_only_if_that_has_the_same_state(limpet, sample, state, tmp_path, monkeypatch):
    with ProxyProcess(state, "http://127.0.0.1:1") as proxy:
        monkeypatch.setenv("LIMPET_PORT", str(proxy.port))
        printed = limpet("dashboard", "--no-open").out
        assert printed.startswith(f"{proxy.url}/") and call(printed, "overview")["recorded"] == 2
        assert "cannot listen" in limpet("dashboard", "--no-open", "--port", proxy.port).err
        with dashboard("--no-open", "--state-dir", tmp_path / "other") as other:
            assert not other.startswith(f"{proxy.url}/") and call(other, "overview")["recorded"] == 0
