"""Signing in and out, static files, and the page for unknown addresses."""

import re
from importlib.resources import files

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from demur.app.console.context import HOME, PageContext, cookie_name
from demur.app.console.routing import SignedIn, page_router
from demur.app.errors import NotFoundError
from demur.app.registry import sign_ins
from demur.app.registry.keys import key_hash
from demur.core.errors import LimitError

router = page_router()
fallback_router = page_router()  # matches any address, so it is added after every other route

_MEDIA_TYPES = {
    "console.css": "text/css",
    "icon.svg": "image/svg+xml",
    "dial.js": "text/javascript",
    "forms.js": "text/javascript",
    "review.js": "text/javascript",
    "try.js": "text/javascript",
}
# Signing in leads on only to such a path, so that a link cannot send a user to another site.
_CONSOLE_PATH = re.compile(rf"{HOME}(/[A-Za-z0-9][A-Za-z0-9_.@-]*)*")
_MOST_SIGN_IN_BYTES = 4096  # anyone may send this form, and a key needs far less


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    """Send the style sheet, the icon or a script. These need no sign-in."""
    if name not in _MEDIA_TYPES:
        raise NotFoundError("There is no such file.")
    content = files("demur.app.console").joinpath("static", name).read_bytes()
    return Response(content, media_type=_MEDIA_TYPES[name])


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    """Ask for a key. The query's `next` is the page to go on to."""
    return PageContext(request).render("sign_in.html", next=request.query_params.get("next", ""))


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    """Trade a key for a cookie, and end any earlier sign-in of this browser to this service."""
    ctx = PageContext(request)
    length = request.headers.get("content-length")
    if length is None or int(length) > _MOST_SIGN_IN_BYTES or "content-encoding" in request.headers:
        raise LimitError("That is too long for a key.")
    ctx.form = await request.form(max_files=0)
    hashed_key = key_hash(ctx.text("key").strip().encode(errors="replace"))
    next_page = ctx.text("next")
    with ctx.catch_errors():
        caller = await ctx.service.cache.find_caller(hashed_key)
    if ctx.error:
        return ctx.render("sign_in.html", next=next_page)

    token = await run_in_threadpool(sign_ins.begin, ctx.service.database, hashed_key)
    response = ctx.redirect(next_page if _CONSOLE_PATH.fullmatch(next_page) else HOME)
    ctx.set_cookie(response, cookie_name(token), token, sign_ins.LIFETIME)
    await run_in_threadpool(ctx.find_sign_in)  # the earlier one, since it reads the request
    request.scope["caller"] = caller  # for the access log
    if ctx.token:
        await run_in_threadpool(_end_sign_in, ctx, response)
    return response


@router.get("/form-token")
def form_token(ctx: SignedIn) -> Response:
    """Send the token for forms. A page asks before it posts, as its sign-in may have changed."""
    return Response(ctx.form_token, media_type="text/plain")


@router.post("/sign-out")
def sign_out(ctx: SignedIn) -> Response:
    """End the sign-in, and go to the sign-in page."""
    response = ctx.redirect(f"{HOME}/sign-in", "You are signed out.")
    _end_sign_in(ctx, response)
    return response


def _end_sign_in(ctx: PageContext, response: Response) -> None:
    """End the request's sign-in in the registry, and have `response` delete its cookie."""
    sign_ins.end(ctx.service.database, ctx.token)
    response.delete_cookie(cookie_name(ctx.token), ctx.home)


@fallback_router.get("/{rest:path}")
def no_such_page(ctx: SignedIn, rest: str) -> Response:
    """Say that an address is unknown, unless it is the first page with a slash at its end."""
    if not rest:
        return ctx.redirect(HOME)
    raise NotFoundError("There is no such page.")
