"""A test with a `page` also fails on a script error, a broken policy or a request to another origin."""

from urllib.parse import urlsplit

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.support.browser import find_chromium, serving_dashboard
from tests.support.recorded import record_sample

expect.set_options(timeout=60_000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    path = find_chromium()
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=path)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(tmp_path_factory):
    sample = await record_sample(tmp_path_factory.mktemp("recorded"))
    async with serving_dashboard(sample.settings) as url:
        yield sample, url


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    problems, hosts = [], set()
    context = await browser.new_context()
    context.set_default_timeout(60_000)
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("console", lambda said: said.text.startswith("Failed to load") or problems.append(said.text))
    context.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
    yield await context.new_page()
    await context.close()
    assert not problems
    assert len(hosts) == 1
