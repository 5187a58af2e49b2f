import asyncio

from tests.support.dialogue import RECALL, Dialogue, ScriptedJudge, source


async def test_after_a_lost_race_no_repeat_points_at_lines_that_the_winner_hid(start, simulator):
    keeps_all = ScriptedJudge(wanted=("",), release=asyncio.Event())
    async with start(judge=keeps_all, judge_deadline_seconds=60) as loser, start() as winner:
        talk = Dialogue(simulator, loser.url)
        await talk.call(("cat alpha.py", source("alpha")))
        rival, losing = talk.fork(), asyncio.create_task(talk.send())
        await keeps_all.asked.wait()
        rival.url = winner.url
        await rival.send()
        keeps_all.release.set()
        await losing
        assert RECALL.search(talk.seen[0]) and "alpha 7 3" not in talk.seen[0]
        assert "alpha 7 3" in await talk.run("cat copy.py", source("alpha"))
