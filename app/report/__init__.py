"""One self-contained HTML page on how a model does, which is its model card."""

from demur.app.report.page import write_report

__all__ = ["write_report"]
