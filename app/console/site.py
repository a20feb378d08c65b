"""Every page of the console."""

from demur.app.console import dial, entrance, models, reviewing, trying

ROUTERS = (
    entrance.router,
    models.router,
    trying.router,
    dial.router,
    reviewing.router,
    entrance.last,
)
