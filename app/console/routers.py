"""The console's routers, in the order in which the application must try them."""

from demur.app.console import (
    candidate_pages,
    dial_pages,
    log_pages,
    model_pages,
    monitor_pages,
    queue_pages,
    review_pages,
    sign_in_pages,
    try_pages,
)

ROUTERS = (
    sign_in_pages.router,
    model_pages.router,
    try_pages.router,
    dial_pages.router,
    monitor_pages.router,
    log_pages.router,
    candidate_pages.router,
    queue_pages.router,
    review_pages.router,
    sign_in_pages.fallback_router,
)
