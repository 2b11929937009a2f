"""Exceptions, named for who erred."""


class ProxyError(Exception):
    """Ends a request. The client reads `message`, so it holds no secret and names no file of ours."""

    status = 500
    code = "internal_error"
    retry_may_help = False
    is_recorded = False  # its request has an audit record, by which telemetry counts it

    def __init__(self, message: str, *, code: str | None = None, retry_may_help: bool | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code is not None:
            self.code = code
        if retry_may_help is not None:
            self.retry_may_help = retry_may_help


class BadRequest(ProxyError):
    status = 400
    code = "bad_request"


class BadKey(ProxyError):
    status = 401
    code = "bad_key"


class Refused(ProxyError):
    """A rule said no. `code` is the audit's reason, and `rule` its file and line."""

    status = 403

    def __init__(
        self,
        message: str,
        *,
        code: str,
        rule: str | None = None,
        shadow: bool = False,
        retry_may_help: bool = False,
    ) -> None:
        super().__init__(message, code=code, retry_may_help=retry_may_help)
        self.rule = rule
        self.shadow = shadow  # it is only recorded, and the request goes on


class UnknownTask(Refused):
    status = 400


class NotYours(Refused):
    def __init__(self, shadow: bool) -> None:
        message = "This request cites a stored reply, conversation or cache that belongs to another user."
        super().__init__(message, code="other_user", shadow=shadow)


class UnknownRoute(ProxyError):
    status = 404
    code = "unknown_route"


class TooLarge(ProxyError):
    status = 413
    code = "too_large"


class UpgradeRefused(ProxyError):
    status = 426
    code = "websocket_refused"


class UpstreamFailed(ProxyError):
    status = 502
    code = "upstream_failed"


class UpstreamTimeout(UpstreamFailed):
    status = 504
    code = "upstream_timeout"


class StoreDown(ProxyError):
    status = 503
    code = "store_down"
    retry_may_help = True


class SetupError(Exception):
    """The operator must fix something before a command can run. The message says what, and how."""
