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
fallback_router = page_router()  # after every other route

_STATIC = {"console.css": "text/css", "icon.svg": "image/svg+xml"} | dict.fromkeys(
    ("dial.js", "forms.js", "review.js", "try.js"), "text/javascript"
)
_OWN_PAGE = re.compile(rf"{HOME}(/[A-Za-z0-9][A-Za-z0-9_.@-]*)*")
_MOST_BYTES = 4096


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    if name not in _STATIC:
        raise NotFoundError("There is no such file.")
    content = files("demur.app.console").joinpath("static", name).read_bytes()
    return Response(content, media_type=_STATIC[name])


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    return PageContext(request).render("sign_in.html", next=request.query_params.get("next", ""))


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    ctx, service = PageContext(request), request.app.state.service
    length = request.headers.get("content-length")
    if length is None or int(length) > _MOST_BYTES or "content-encoding" in request.headers:
        raise LimitError("That is too long for a key.")
    ctx.form = await request.form(max_files=0)
    hashed, back = key_hash(ctx.text("key").strip().encode(errors="replace")), ctx.text("next")
    with ctx.catch_errors():
        caller = await service.cache.find_caller(hashed)
    if ctx.error:
        return ctx.render("sign_in.html", next=back)
    token = await run_in_threadpool(sign_ins.begin, service.database, hashed)
    response = ctx.redirect(back if _OWN_PAGE.fullmatch(back) else HOME)
    await run_in_threadpool(ctx.find_sign_in)
    request.scope["caller"] = caller  # for the log
    ctx.set_cookie(response, cookie_name(token), token, sign_ins.LIFETIME)
    if ctx.token:  # an earlier sign-in to this service
        await run_in_threadpool(_end, ctx, response)
    return response


def _end(ctx: PageContext, response: Response) -> Response:
    sign_ins.end(ctx.service.database, ctx.token)
    response.delete_cookie(cookie_name(ctx.token), ctx.home)
    return response


@router.get("/form-token")
def form_token(ctx: SignedIn) -> Response:
    """A page asks before it sends a form, since the sign-in may have ended or changed."""
    return Response(ctx.form_token, media_type="text/plain")


@router.post("/sign-out")
def sign_out(ctx: SignedIn) -> Response:
    return _end(ctx, ctx.redirect(f"{HOME}/sign-in", "You are signed out."))


@fallback_router.get("/{rest:path}")
def no_such_page(ctx: SignedIn, rest: str) -> Response:
    if not rest:
        return ctx.redirect(HOME)
    raise NotFoundError("There is no such page.")
