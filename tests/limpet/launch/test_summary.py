from limpet.launch.summary import context_line, sessions, summary_line, warnings
from proxy.store.rows import RequestRow


def row(**fields):
    return RequestRow("id", 0, **fields)


def test_recalls_are_subtracted_and_unknown_usage_is_left_out():
    rows = [
        row(result_chars=400, saved_chars=200),
        row(result_chars=600, saved_chars=200, recalled_chars=150, recalls=1, input=1_000, cache_read=900),
    ]
    assert summary_line(rows) == "2 requests, 25.0% of tool output left out, 1 recall, 90% of input read from cache."
    assert summary_line([row()]) == "1 request."


def test_tokens_summed_over_requests_are_told_from_the_context():
    line = context_line([row(input=40_000), row(), row(input=50_000)])
    assert "(90k input tokens)" in line and "peaked at 50k" in line
    assert context_line([row()]) is None


def test_a_loss_and_a_shadow_are_not_called_savings():
    assert "added 10.0%" in summary_line([row(result_chars=100, saved_chars=20, recalled_chars=30)])
    assert "would have left out 40.0%" in summary_line([row(result_chars=100, shadow_chars=40)])


def test_a_broken_prefix_and_each_notice_are_warned_of_once():
    assert warnings([row(prefix="client_edit")]) == []
    found = warnings([row(prefix="limpet_changed", notice="Note."), row(notice="Note.")])
    assert (len(found), found[0].startswith("Limpet changed history"), found[1]) == (2, True, "Note.")


def test_the_session_to_resume_is_not_a_subagents_and_not_an_option():
    assert sessions([row(session="old"), row(session="new"), row(session="new/agent")]) == ["new", "old"]
    assert sessions([row(session="--dangerously-skip-permissions"), row()]) == []


def test_a_binding_400_is_laid_to_the_client_only_when_it_edited_its_history():
    assert "Limpet did not cause this" in warnings([row(binding_errors=1, prefix="client_edit")])[0]
    assert "always resume it through Limpet" in warnings([row(binding_errors=1, prefix="first")])[0]
