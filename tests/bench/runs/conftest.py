from tests.support.ab import source  # noqa: F401
