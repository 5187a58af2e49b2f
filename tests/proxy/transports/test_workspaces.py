import base64
import json

import pytest

from bench.simulator import Fault, Simulator
from tests.support.dialogue import Dialogue
from tests.support.proxy import running_proxy
from tests.support.tls import behind_tls


def login(plan):
    claims = json.dumps({"https://api.openai.com/auth": {"chatgpt_plan_type": plan}}).encode()
    token = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.unsigned"
    return {"authorization": f"Bearer {token}", "chatgpt-account-id": "mine", "originator": "codex_cli_rs"}


def workspace(origin, routing, account="mine"):
    return {"id": account, "workspace_backend_origin": origin, "account_routing_override": routing}


@pytest.fixture
def chatgpt(tmp_path, simulator):
    upstream = f"{simulator.url}/backend-api/codex"
    return lambda **settings: running_proxy(tmp_path / "state", None, chatgpt_upstream=upstream, **settings)


async def test_a_workspace_keeps_its_origin_and_routing_header(chatgpt, simulator, tmp_path):
    async with Simulator() as regional, behind_tls(regional.port, tmp_path / "ca.pem") as origin:
        simulator.options.workspaces = [workspace("NO_CONSTRAINT", "NO_CONSTRAINT", "other"), workspace(origin, "us")]
        async with chatgpt(ca_bundle=tmp_path / "ca.pem") as proxy:
            talk = Dialogue(regional, proxy.url, "responses")
            talk.headers = login("enterprise")
            await talk.read("alpha")
    assert [received.path for received in simulator.log] == ["/backend-api/wham/accounts/check"]
    arrived = [(received.path, received.headers["x-openai-account-routing-override"]) for received in regional.log]
    assert arrived == [("/backend-api/codex/responses", "us")] * 2


@pytest.mark.parametrize(("plan", "questions"), [("plus", 0), ("business", 1)])
async def test_an_unconstrained_login_stays_and_a_personal_one_is_not_asked_about(plan, questions, chatgpt, simulator):
    simulator.options.workspaces = [workspace("NO_CONSTRAINT", "NO_CONSTRAINT")]
    async with chatgpt() as proxy:
        talk = Dialogue(simulator, proxy.url, "responses")
        talk.headers = login(plan)
        await talk.ask()
    assert [received.method for received in simulator.log] == ["GET"] * questions + ["POST"]
    assert "x-openai-account-routing-override" not in simulator.log[-1].headers


@pytest.mark.parametrize(("fault", "status"), [(500, 502), (401, 401), (None, 502)])
async def test_nothing_is_sent_while_the_region_is_unknown(fault, status, chatgpt, simulator):
    simulator.options.workspaces = [workspace(simulator.url, "us")]  # Not https.
    if fault:
        simulator.inject(Fault("any", status=fault))
    async with chatgpt() as proxy:
        talk = Dialogue(simulator, proxy.url, "responses")
        talk.headers = login("enterprise")
        answer = await talk.send()
    assert (answer.status, simulator.turns) == (status, [])
    assert "region of this ChatGPT workspace is unknown" in answer.json["error"]["message"]
