from starlette.routing import Route

from toolrein.console.operations import Backend


def routes(backend: Backend) -> list[Route]:
    return []
