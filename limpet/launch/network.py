"""The variables that steer a client's connections."""

import json
from collections.abc import Mapping
from pathlib import Path

from limpet.launch.client import Client

PROXY_VARIABLES = tuple(
    name for upper in ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY") for name in (upper, upper.lower())
)
_EXEMPTIONS = ("NO_PROXY", "no_proxy")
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


def _exempt_hosts(client: Client) -> list[str]:
    listed = ",".join(found.value for name in _EXEMPTIONS if (found := client.variable(name)))
    return list(dict.fromkeys(host.strip() for host in listed.split(",") if host.strip()))


def direct_to(host: str, client: Client) -> dict[str, str]:
    """What keeps the client's requests to `host` away from the user's web proxy, which could not reach it."""
    exempt = _exempt_hosts(client)
    if _web_proxy_variables(client).keys() <= set(_EXEMPTIONS) or "*" in exempt:
        return {}
    return dict.fromkeys(_EXEMPTIONS, ",".join(exempt if host in exempt else [*exempt, host]))


def through_interceptor(url: str, hosts: set[str], authority: Path, client: Client, scratch: Path) -> dict[str, str]:
    """The client takes one file of extra authorities, so Limpet's joins those that it already trusts."""
    bundle = scratch / "authorities.pem"
    bundle.write_bytes(b"\n".join(path.read_bytes() for path in (client.ca_bundle(), authority) if path))
    variables = {"HTTPS_PROXY": url, "https_proxy": url, client.ca_variables[0]: str(bundle)}
    if hosts.intersection(exempt := _exempt_hosts(client)):
        variables |= dict.fromkeys(_EXEMPTIONS, ",".join(host for host in exempt if host not in hosts))
    return variables
