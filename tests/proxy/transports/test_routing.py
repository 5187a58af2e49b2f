import pytest

from proxy.settings import Settings
from proxy.transports.routing import Target, parse_target, upstream_url


@pytest.mark.parametrize(
    ("path", "headers", "url"),
    [
        ("/v1/messages?beta=true", {}, "https://api.anthropic.com/v1/messages?beta=true"),
        ("/api/hello", {}, "https://api.anthropic.com/api/hello"),
        ("/v1/models?limit=1000", {"anthropic-version": "1"}, "https://api.anthropic.com/v1/models?limit=1000"),
        ("/v1/models", {"authorization": "Bearer sk-ant-oat"}, "https://api.anthropic.com/v1/models"),
        ("/v1/models", {}, "https://api.openai.com/v1/models"),
        ("/v1/responses", {"x-api-key": "k"}, "https://api.openai.com/v1/responses"),
        ("/responses", {}, "https://api.openai.com/v1/responses"),
        ("/v1/responses", {"chatgpt-account-id": "a"}, "https://chatgpt.com/backend-api/codex/responses"),
        ("/_limpet/origin/chatgpt/backend-api/wham", {}, "https://chatgpt.com/backend-api/wham"),
        ("/_limpet/run/r1/v1/files/a%2Fb?q=%20+", {}, "https://api.openai.com/v1/files/a%2Fb?q=%20+"),
    ],
)
def test_each_client_reaches_its_own_provider(path, headers, url):
    assert str(upstream_url(Settings(), parse_target(path), headers)) == url


@pytest.mark.parametrize("path", ["/v1/responses", "//other.example/v1", "/@other.example/", "/../v1/messages"])
def test_one_upstream_takes_every_path_unchanged(path):
    url = upstream_url(Settings(upstream="http://127.0.0.1:9/base/"), parse_target(path), {"x-forwarded-host": "other"})
    assert (url.host, url.port, url.raw_path) == ("127.0.0.1", 9, "/base" + path)


def test_prefixes_are_taken_off_in_any_order():
    assert parse_target("/_limpet/run/r/_limpet/token/t/v1/x?a=1") == Target("/v1/x?a=1", token="t", run="r")
    assert parse_target("/_limpet/run/r") == Target("/", run="r")
