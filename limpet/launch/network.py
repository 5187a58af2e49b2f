"""The variables that steer a client's connections."""

import json
from collections.abc import Mapping
from pathlib import Path

from limpet.launch.client import Client

PROXY_VARIABLES = tuple(
    name for upper in ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY") for name in (upper, upper.lower())
)
_REPLACED = "LIMPET_REPLACED_VARIABLES"


def users_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """`environment` with an outer launcher's changes undone, for an agent that starts another agent."""
    restored = dict(environment)
    try:
        for name, (ours, original) in json.loads(restored.pop(_REPLACED, "{}")).items():
            if restored.get(name) == ours:
                del restored[name]
                restored |= {name: original} if isinstance(original, str) else {}
    except (ValueError, TypeError, AttributeError):
        return dict(environment)
    return restored


def childs_environment(environment: Mapping[str, str], changes: Mapping[str, str]) -> dict[str, str]:
    replaced = {name: (value, environment.get(name)) for name, value in changes.items()}
    return {**environment, **changes, _REPLACED: json.dumps(replaced)}


def _web_proxy_variables(client: Client) -> dict[str, str]:
    return {name: found.value for name in PROXY_VARIABLES if (found := client.variable(name))}


def proxys_environment(client: Client) -> dict[str, str]:
    """The proxy connects in the client's place, so it gets the client's web proxy and authorities, wherever set."""
    authorities = {
        name: str(client.folder / one.value) for name in client.ca_variables if (one := client.variable(name))
    }
    return {**client.environment, **_web_proxy_variables(client), **authorities}


def direct_to(host: str, client: Client) -> dict[str, str]:
    """What keeps the client's requests to `host` away from the user's web proxy, which could not reach it."""
    variables = _web_proxy_variables(client)
    exempt = variables.pop("no_proxy", ""), variables.pop("NO_PROXY", "")
    hosts = [name.strip() for name in ",".join(exempt).split(",") if name.strip()]
    if not variables or "*" in hosts:
        return {}
    return dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join(dict.fromkeys([*hosts, host])))


def through_interceptor(url: str, authority: Path, client: Client, scratch: Path) -> dict[str, str]:
    """The client takes one file of extra authorities, so Limpet's joins those that it already trusts."""
    bundle = scratch / "authorities.pem"
    bundle.write_bytes(b"\n".join(path.read_bytes() for path in (client.ca_bundle(), authority) if path))
    return {"HTTPS_PROXY": url, "https_proxy": url, client.ca_variables[0]: str(bundle)}
