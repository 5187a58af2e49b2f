"""Seeded text that looks like a project: source files, configuration and logs."""

from random import Random

MODULES = (
    *("billing", "catalog", "checkout", "coupons", "delivery", "exports", "invoices", "ledger"),
    *("loyalty", "payments", "pricing", "refunds", "returns", "shipping", "stock", "taxes"),
)
_VERBS = ("load", "merge", "rank", "split", "index", "trim", "group", "scale", "audit", "route", "pack", "stage")
_TRAITS = ("open", "stale", "daily", "local", "held", "draft", "bulk", "prior", "spare", "urgent", "shared", "late")
_THINGS = ("order", "batch", "quote", "parcel", "entry", "permit", "claim", "bundle", "ticket", "voucher", "crate")
_NAMES = [f"{verb}_{trait}_{thing}" for verb in _VERBS for trait in _TRAITS for thing in _THINGS]
_FIELDS = ("weight", "amount", "region", "priority", "age", "volume", "margin", "depth", "rating", "balance", "stage")
_FUNCTIONS = (
    '''def {name}({thing}_list, limit={n}):
    """Return the {trait} {thing} records whose {field} is under the limit."""
    chosen = []
    for {thing} in {thing}_list:
        if {thing}["{field}"] < limit and {thing}.get("{other}", 0) != {m}:
            chosen.append({thing})
    return sorted(chosen, key=lambda {thing}: {thing}["{other}"])
''',
    '''def {name}({thing}, table):
    """Look up the {field} of one {trait} {thing}, with a fallback by {other}."""
    key = ({thing}["{other}"], {n})
    if key not in table:
        raise KeyError(f"no {field} for {trait} {thing} {{key}}")
    return table[key].get("{field}", {m})
''',
    '''def {name}({thing}_list):
    """Total the {field} of each {trait} {thing}, by {other}."""
    {field}_totals = {{}}
    for {thing} in {thing}_list[:{n}]:
        bucket = {thing}["{other}"] % {m}
        {field}_totals[bucket] = {field}_totals.get(bucket, 0) + {thing}["{field}"]
    return {field}_totals
''',
)


def code(rng: Random) -> str:
    """A value that cannot be guessed."""
    return f"{rng.choice('kmqvxz')}{rng.getrandbits(32):08x}"


def names(rng: Random, count: int) -> list[str]:
    return rng.sample(_NAMES, count)


def module(rng: Random, name: str, size: int, *planted: str) -> str:
    """About `size` characters of Python, with each of `planted` somewhere in its middle half."""
    parts = [_function(rng, function) for function in names(rng, size // 330)]
    for text in planted:
        parts.insert(rng.randint(len(parts) // 3, 2 * len(parts) // 3), text)
    return "\n\n".join([f'"""Rules for {name}."""\n', *parts])


def settings_lines(rng: Random, count: int) -> list[str]:
    return [f"{name}.{rng.choice(_FIELDS)} = {rng.randint(2, 9999)}" for name in names(rng, count)]


def packages(rng: Random, count: int) -> list[tuple[str, str]]:
    """Names and versions."""
    return [(name.replace("_", "-"), ".".join(map(str, rng.sample(range(40), 3)))) for name in names(rng, count)]


def service_log(rng: Random, count: int) -> list[str]:
    return [
        f"{9 + line // 600:02}:{line // 10 % 60:02}:{line * 6 % 60:02} INFO {rng.choice(MODULES)}.{name} "
        f"handled {rng.randint(2, 900)} rows in {rng.randint(3, 400)} ms"
        for line, name in enumerate(names(rng, count))
    ]


def printing(lines: list[str]) -> str:
    """A shell script that prints `lines`."""
    return "\n".join(["cat <<'END'", *lines, "END", ""])


def _function(rng: Random, name: str) -> str:
    _, trait, thing = name.split("_")
    field, other = rng.sample(_FIELDS, 2)
    numbers = {"n": rng.randint(10, 999), "m": rng.randint(2, 99)}
    return rng.choice(_FUNCTIONS).format(name=name, trait=trait, thing=thing, field=field, other=other, **numbers)
