import os

import aiohttp
import pytest

from proxy.dashboard import PATH
from proxy.dashboard.access import issue_ticket, issue_token
from proxy.settings import Settings
from tests.support.browser import serving_dashboard
from tests.support.dialogue import RECALL, Answer, Dialogue

PROXY_TOKEN = "a-token-of-twenty-chars"


async def ask(url, token=None, method="GET", **headers):
    headers |= {"authorization": f"Bearer {token}"} if token is not None else {}
    async with aiohttp.ClientSession() as session, session.request(method, url, headers=headers) as response:
        return Answer(response.status, response.headers, await response.read())


async def test_originals_need_the_dashboards_own_token(start, simulator):
    async with start(token=PROXY_TOKEN) as proxy:
        dialogue = Dialogue(simulator, f"{proxy.url}/_limpet/token/{PROXY_TOKEN}")
        url = f"{proxy.url}{PATH}api/result?id={RECALL.search(await dialogue.read('cart'))[1]}"
        assert [(await ask(url, offered)).status for offered in (None, "", "None")] == [401] * 3
        token = issue_token(proxy.settings.state_dir)
        refused = [await ask(url, PROXY_TOKEN), await ask(url, token[:-1]), await ask(f"{url}&token={token}")]
        assert [answer.status for answer in refused] == [401] * 3
        assert b"cart_step_5" in (await ask(url, token)).body

        (path := proxy.settings.state_dir / "dashboard-token").unlink()
        assert issue_token(path.parent) != token and path.stat().st_mode & 0o777 == 0o600
        assert (await ask(url, token)).status == 401
    assert len(simulator.log) == 2


@pytest.mark.parametrize("foreign", [{"origin": "http://other.test"}, {"host": "other.test"}])
async def test_web_pages_are_refused_with_or_without_a_proxy(start, foreign):
    async with start() as proxy, serving_dashboard(proxy.settings) as alone:
        for front in (proxy.url + PATH, alone.partition("#")[0]):
            token = issue_token(proxy.settings.state_dir)
            assert (await ask(f"{front}api/overview", token)).status == 200
            assert (await ask(f"{front}api/overview", token, **foreign)).status == 403


async def test_a_ticket_works_once_and_not_for_long(start):
    async with start() as proxy:
        state, url = proxy.settings.state_dir, f"{proxy.url}{PATH}api/enter"
        token, stale = issue_token(state), issue_ticket(state)
        os.utime(next(state.glob("dashboard-ticket-*")), (0, 0))
        assert (await ask(url, stale, "POST")).status == 401
        ticket = issue_ticket(state)
        assert (await ask(url, ticket, "POST")).json == {"token": token}
        assert (await ask(url, ticket, "POST")).status == 401


async def test_pages_carry_a_strict_policy_and_other_paths_go_nowhere(start, simulator):
    async with start() as proxy:
        policy = (await ask(proxy.url + PATH.rstrip("/"))).headers["content-security-policy"]
        missing = [await ask(proxy.url + PATH + name) for name in ("nothing.js", "..%2faccess.py", "api/nothing")]
    assert "default-src 'none'" in policy and "unsafe" not in policy and "*" not in policy
    assert [answer.status for answer in missing] == [404] * 3
    assert not simulator.log


async def test_bad_questions_and_a_damaged_store_are_explained(tmp_path):
    async with serving_dashboard(Settings(state_dir=tmp_path)) as printed:
        front, _, token = printed.partition("#token=")
        bad = await ask(f"{front}api/overview?days=-1", token)
        assert (bad.status, "whole number" in bad.json["error"]) == (400, True)
        assert (await ask(f"{front}api/conversation?id=abcd", token)).status == 404
        (tmp_path / "decisions.sqlite3").write_bytes(b"x" * 999)
        damaged = await ask(f"{front}api/overview", token)
        assert (damaged.status, "damaged" in damaged.json["error"]) == (503, True)
