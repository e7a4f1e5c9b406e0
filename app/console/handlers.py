"""Turning a plain function of the session and a request's values into a handler."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from pimae.console.form import number
from pimae.console.session import Busy, Session
from pimae.console.wording import for_the_page
from pimae.core.checks import whole
from pimae.core.errors import InputError, PimaeError

T = TypeVar("T")
SESSION = web.AppKey("session", Session)


@dataclass(frozen=True)
class Arguments:
    """A query, or the JSON object that was posted."""

    values: Mapping[str, Any]

    def get(self, name: str, kind: type[T], default: T | None = None) -> T:
        value = self.values.get(name, default)
        if not isinstance(value, (int, float) if kind is float else kind):
            raise InputError(f"the request needs {name} as {kind.__name__}")
        return value  # type: ignore[return-value]

    def text(self, name: str) -> str:
        return self.get(name, str, "")

    def whole(self, name: str, least: int) -> int:
        return whole(name, number(self.text(name) or str(least)), least, 2**31)


def refusal(request: web.Request, error: Exception) -> web.Response:
    text = for_the_page(error, request.app[SESSION].station.folder.path)
    return web.json_response({"error": text}, status=409 if isinstance(error, Busy) else 400)


def answering(function: Callable[[Session, Arguments], Any]) -> Handler:
    """A handler that runs `function` on a thread, so that nothing slow can hold up a stop."""

    async def handler(request: web.Request) -> web.StreamResponse:
        try:
            arguments = Arguments(
                await _posted(request) if request.method == "POST" else request.query
            )
            answer = await asyncio.to_thread(function, request.app[SESSION], arguments)
        except (PimaeError, OSError) as error:
            return refusal(request, error)
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)

    return handler


async def _posted(request: web.Request) -> dict[str, Any]:
    try:
        return dict(await request.json())
    except (ValueError, TypeError):
        raise InputError("the request must be a JSON object") from None
