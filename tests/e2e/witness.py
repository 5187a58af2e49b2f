"""What the provider can tell about a conversation, from the simulator's log alone."""

from bench.simulator import Call, Text


def last_spoken(entries):
    """Names the assistant's last turn: by the ids of its calls, which are unique, or else by its text."""
    for entry in reversed(entries):
        if isinstance(entry, Call):
            return entry.id
        if isinstance(entry, Text) and entry.role == "assistant":
            return entry.text
    return None


def lineage(turns):
    """Each request that carries on from an earlier reply, with the request that got that reply."""
    by_reply = {}
    for turn in turns:
        if parent := by_reply.get(last_spoken(turn.prompt.history)):
            yield parent, turn
        by_reply.update(dict.fromkeys([call.id for call in turn.reply.calls] or [turn.reply.text], turn))


def changed_results(turns):
    """The calls whose result reached the model in more than one form."""
    first_seen, changed = {}, set()
    for turn in turns:
        results = {}
        for result in turn.prompt.results:
            if result.call.namespace != "collaboration":  # A Codex subagent inherits these calls as "aborted".
                results.setdefault(result.call.id, []).append(result.parts)
        changed |= {call for call, parts in results.items() if first_seen.setdefault(call, parts) != parts}
    return changed


def violations(log):
    """Every sign of a changed prefix or of lost reasoning, by kind."""
    turns = [received for received in log if received.prompt]
    found = {"result changed"} if changed_results(turns) else set()
    if any(received.binding_mismatches or received.signed_dropped for received in log):
        found.add("signature refused")
    for parent, turn in lineage(turns):
        before, now = parent.prompt, turn.prompt
        if (before.system, before.tools, before.history) != (now.system, now.tools, now.history[: len(before.history)]):
            found.add("prefix changed")
        if turn.signed_in != parent.signed_in + parent.signed_out:
            found.add("thinking lost")
        same_cache = parent.json.get("prompt_cache_key") == turn.json.get("prompt_cache_key")
        if same_cache and turn.usage.cache_read < parent.usage.cache_read + parent.usage.cache_write:
            found.add("cache missed")
    return found
