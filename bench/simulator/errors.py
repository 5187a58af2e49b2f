"""Refusals, and each service's way of writing them."""

from bench.simulator.model import Json

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class ApiError(Exception):
    def __init__(
        self,
        message: str,
        status: int = 400,
        *,
        code: str | None = None,
        param: str | None = None,
        detail: object = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.code = code
        self.param = param
        self.detail = detail

    def anthropic(self) -> Json:
        kind = _TYPES.get(self.status, "api_error" if self.status >= 500 else "invalid_request_error")
        details = {"details": {"error_code": self.code}} if self.code else {}
        return {"type": "error", "error": {"type": kind, "message": self.message, **details}}

    def openai(self) -> Json:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = "rate_limit_error" if self.status == 429 else kind
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}}

    def typesafe(self) -> Json:
        return {"detail": self.detail or self.message}


# What reading a body of the wrong shape raises. A provider answers those with a 400.
MALFORMED = (AttributeError, IndexError, KeyError, TypeError, ValueError)


def malformed(error: Exception) -> ApiError:
    return ApiError(f"The request has a missing or mistyped field: {error!r}")
