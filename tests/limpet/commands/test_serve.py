import pytest

from tests.support.commands import limpet


@pytest.mark.parametrize("name", ["upstream", "anthropic_upstream"])
def test_it_will_not_be_its_own_upstream(name, monkeypatch, unused_tcp_port):
    monkeypatch.setenv(f"LIMPET_{name.upper()}", f"http://localhost:{unused_tcp_port}/v1")
    ran = limpet("serve", "--port", unused_tcp_port)
    assert ran.status == 2
    assert f"`{name}` is this proxy's own port" in ran.err
