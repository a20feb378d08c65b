"""The client's methods for the decision log, the monitor, the shadow and the service's health."""

from pathlib import Path
from typing import Any

from demur.app.client.payloads import as_query, as_rows, file_body, is_path
from demur.app.client.transport import (
    FilePath,
    ServiceError,
    Transport,
    admin_route,
    request_body,
    route,
    without_none,
)
from demur.app.schemas.base import Json
from demur.app.schemas.decisions import LogChange
from demur.app.schemas.versions import VersionChoice


class MonitoringMethods(Transport):
    """The part of `Client` that watches a model in production."""

    def log(self, name: str, **settings: Any) -> Json:
        """Show a model's decision log, after changing any of its settings.

        Parameters
        ----------
        name : str
            The model's name.
        **settings
            `enabled`, to log decisions; `key`, a column to keep with each, or "" for none;
            `keep`, a list of further columns to keep;
            `audit_rate`, the share of accepted rows to review too; `store_rows`; the caps
            `max_rows` and `max_mb`; and `retention_days`. Those left out stay as they are.

        Returns
        -------
        dict
            The settings, and how many `decisions` are held.

        Examples
        --------
        >>> client.log("credit", enabled=True, key="application")["decisions"]  # doctest: +SKIP
        0
        """
        return self._settings(admin_route(name, "log"), LogChange, settings)

    def export_log(
        self, name: str, path: FilePath, *, labelled: bool = False, days: float | None = None
    ) -> None:
        """Save the logged decisions, with their outcomes and any stored rows.

        Parameters
        ----------
        name : str
            The model's name.
        path : str or path
            The file to write. It is Parquet if it ends in .parquet or .pq, and otherwise CSV.
        labelled : bool, default=False
            Whether to write only rows and their outcomes, as a file to train or calibrate on.
        days : float, optional
            How many of the latest days to write. By default, all that are held.

        Examples
        --------
        >>> client.export_log("credit", "recent.csv", labelled=True, days=30)  # doctest: +SKIP
        """
        file_format = "parquet" if Path(path).suffix.lower() in (".parquet", ".pq") else "csv"
        query = without_none({"format": file_format, "labelled": labelled, "days": days})
        self._download(admin_route(name, "log", "export"), path, params=query)

    def outcomes(self, name: str, outcomes: Any, **options: Any) -> Json:
        """Tell the service what became of logged decisions.

        Parameters
        ----------
        name : str
            The model's name.
        outcomes : list of dict, data frame or path
            Each outcome has a `label`, and the `decision_id` or the `key` of its decision.
        **options
            For a file: `target` to name its column of labels, and file options. For keys that are
            ambiguous, which decisions they mean: `caller`, `version`, `unit` ("row" or "group"),
            and the ISO dates or times `decided_after` and `decided_before`.

        Returns
        -------
        dict
            How many were `recorded`, `corrected`, `unchanged`, `repeated`, `without_label`,
            `unknown` and `ambiguous`, with the first `unknown_ids` and `ambiguous_keys`, and the
            `upload_id` to withdraw them by.

        Examples
        --------
        >>> client.outcomes("credit", [{"key": "A-17", "label": "bad"}])  # doctest: +SKIP
        """
        if is_path(outcomes):
            body = file_body(outcomes)
            options.setdefault("file", Path(outcomes).name)
        else:
            body = {"json": {"outcomes": as_rows(outcomes)}}
        path = route("v1", "models", name, "outcomes")
        return self._json("POST", path, params=as_query(options), **body)

    def outcome_uploads(self, name: str, *, limit: int = 100, skip: int = 0) -> list[Json]:
        """List the latest requests that gave a model outcomes, newest first.

        Parameters
        ----------
        name : str
            The model's name.
        limit : int, default=100
            The most to list, up to 1,000.
        skip : int, default=0
            How many newer ones to leave out.

        Returns
        -------
        list of dict
            Each one's `upload_id`, `sent_at`, `sender`, `file` and number of `outcomes`, with
            `withdrawn_at` and `withdrawn_by`.

        Examples
        --------
        >>> client.outcome_uploads("credit")[0]["file"]  # doctest: +SKIP
        'june-outcomes.csv'
        """
        path = route("v1", "models", name, "outcomes")
        return list(self._json("GET", path, params={"limit": limit, "skip": skip})["uploads"])

    def withdraw_outcomes(self, name: str, upload_id: str) -> Json:
        """Take back one upload's outcomes, as if it had never been sent.

        Parameters
        ----------
        name : str
            The model's name.
        upload_id : str
            As `outcomes` or `outcome_uploads` gave it.

        Returns
        -------
        dict
            The upload, and how many decisions have `changed`.

        Examples
        --------
        >>> sent = client.outcomes("credit", "wrong.csv")  # doctest: +SKIP
        >>> client.withdraw_outcomes("credit", sent["upload_id"])["changed"]  # doctest: +SKIP
        1200
        """
        return self._json("DELETE", admin_route(name, "outcomes", upload_id))

    def monitor(self, model: str, *, by: str | None = None) -> Json:
        """Show whether a version keeps its promise, and whether its input has drifted.

        Parameters
        ----------
        model : str
            A name, name@alias or name@version.
        by : str, optional
            A column that the log keeps or stores. The reply's `slices` then have the figures for
            each of its values. That needs a key of scope review.

        Returns
        -------
        dict
            The `status`, which is "holding", "broken" or "unknown", with `notes` that say why,
            the observed and the promised figures, and each column's `drift`.

        Examples
        --------
        >>> client.monitor("credit")["status"]  # doctest: +SKIP
        'holding'
        """
        return self._json(
            "GET", route("v1", "models", model, "monitor"), params=without_none({"by": by})
        )

    def set_shadow(self, name: str, version: int, *, force: bool = False) -> Json:
        """Let a version score the live one's traffic without answering. `compare` has the result.

        Parameters
        ----------
        name : str
            The model's name.
        version : int
            The number of a version that is not live.
        force : bool, default=False
            Start even though the decision log is off. Only their agreement is then counted.

        Returns
        -------
        dict
            The `model`, the `alias` "shadow" and its `version`.

        Examples
        --------
        >>> client.set_shadow("credit", 4)  # doctest: +SKIP
        {'model': 'credit', 'alias': 'shadow', 'version': 4}
        """
        body = request_body(VersionChoice, version=version)
        return self._json("PUT", admin_route(name, "shadow"), json=body, params={"force": force})

    def delete_shadow(self, name: str) -> Json:
        """Stop a model's shadow. Its results stay.

        Parameters
        ----------
        name : str
            The model's name.

        Returns
        -------
        dict
            The `model`, and the alias that was `deleted`.

        Examples
        --------
        >>> client.delete_shadow("credit")  # doctest: +SKIP
        {'model': 'credit', 'deleted': 'shadow'}
        """
        return self._json("DELETE", admin_route(name, "shadow"))

    def ready(self) -> bool:
        """Say whether the service can answer predictions. This needs no key.

        Returns
        -------
        bool
            False if it cannot be reached, where other methods would raise an error.

        Examples
        --------
        >>> client.ready()  # doctest: +SKIP
        True
        """
        try:
            return bool(self._json("GET", "/health/ready")["ready"])
        except ServiceError:
            return False

    def metrics(self) -> str:
        """Fetch the service's metrics.

        Returns
        -------
        str
            The metrics in Prometheus's text format.

        Examples
        --------
        >>> print(client.metrics())  # doctest: +SKIP
        """
        return self.request("GET", "/metrics").text
