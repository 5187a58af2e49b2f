"""What the tests of `limpet install` share."""

import http.client
import json
from urllib.parse import urlsplit

from tests.support.commands import limpet


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return path


def files_in(home):
    """Everything but the state folder, where decisions stay."""
    paths = (path for path in home.rglob("*") if path.relative_to(home).parts[0] != ".local")
    return {str(path.relative_to(home)): path.is_file() and path.read_bytes() for path in paths}


def succeeds(*words):
    ran = limpet(*words)
    assert ran.status == 0, ran
    return ran.out


def claudes_url(home):
    return json.loads((home / ".claude/settings.json").read_text())["env"]["ANTHROPIC_BASE_URL"]


def begin_reply(base_url, text="Hello."):
    """A streamed reply, whose body is still to be read."""
    url = urlsplit(base_url)
    messages = [{"role": "user", "content": text}]
    body = {"model": "claude-opus-5-6", "max_tokens": 100, "stream": True, "messages": messages}
    connection = http.client.HTTPConnection(url.netloc, timeout=60)
    headers = {"x-api-key": "invented", "anthropic-version": "2023-06-01", "connection": "close"}
    connection.request("POST", f"{url.path}/v1/messages", json.dumps(body), headers)
    return connection.getresponse()


def is_answered(base_url):
    with begin_reply(base_url) as reply:
        return b"message_stop" in reply.read()
