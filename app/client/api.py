"""A method for each route. Each returns the service's JSON, or raises `ServiceError`."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from demur.app.client.payloads import Source, as_list, as_rows, is_path, model_bytes, plain
from demur.app.client.transport import Json, ServiceError, Transport, route
from demur.app.tables.read_options import spelled
from demur.core.errors import OptionError
from demur.core.files import write_whole


class Client(Transport):
    """A `model` is credit, credit@staging or credit@3; a `name` is credit alone.

    A change starts from `base`, an alias or a version, and moves that alias unless `activate` is
    false. `rows` are objects or lists, an array, a data frame, or the path of a file or of a folder
    of waveforms. Without `labels`, those are sought in the column `target`, by default the one that
    the model was trained on. Options such as decimal="comma" say how to read a file.
    """

    def predict(self, model: str, rows: Any, **query: Any) -> Json:
        """Beside a file's options, it takes the route's: explain, columns, queue, log and per.

        `groups` gives each row's group, for one prediction a group.
        """
        groups = as_list(query.pop("groups", None))
        if groups is not None and is_path(rows):
            raise OptionError("With a file of rows, `per` names the column of their groups.")
        beside = {} if groups is None else {"groups": groups}
        body = _file(rows) if is_path(rows) else {"json": {"rows": as_rows(rows)} | beside}
        params = {name: spelled(value) for name, value in _given(query).items()}
        return self._json("POST", route("v1", "models", model, "predict"), params=params, **body)

    def infer(self, model: str, request: Json) -> Json:
        """An Open Inference Protocol request, as JSON."""
        return self._json("POST", route("v2", "models", model, "infer"), json=request)

    def compare(
        self, first: str, second: str, rows: Any = None, labels: Any = None, **options: Any
    ) -> Json:
        """Score the same rows on two versions: counts, paired results, and where they differ.

        Without rows, it is the traffic that `second` has scored in the shadow of `first`.
        """
        if rows is None:
            return self._compare_in_shadow(first, second, _given(options | {"labels": labels}))
        from demur.app.client.comparison import columns_of, compare, score
        from demur.app.client.labelled_rows import evidence

        sides, read = [], {}  # a pipe can be read only once
        for described in map(self.describe, (first, second)):
            if (columns := columns_of(described)) not in read:
                read[columns] = evidence(described, rows, labels, _given(options), False)
            pinned = f"{described['model']}@{described['version']}"  # an alias may move meanwhile
            sides.append(
                score(
                    partial(self.predict, pinned, queue=False, log=False), described, read[columns]
                )
            )
        return compare(*sides)

    def _compare_in_shadow(self, first: str, second: str, unused: Json) -> Json:
        if unused:
            raise OptionError(f"{next(iter(unused))} goes with rows, and there are none.")
        if first.partition("@")[0] != second.partition("@")[0]:
            raise OptionError("Give rows to compare on: a shadow is a version of the same model.")
        query = {"version": self.describe(second)["version"]}
        return self._json("GET", route("v1", "models", first, "shadow"), params=query)

    def models(self) -> list[Json]:
        return list(self._json("GET", "/v1/models")["models"])

    def describe(self, model: str) -> Json:
        return self._json("GET", route("v1", "models", model))

    def push(
        self,
        name: str,
        model: Source,
        *,
        base: str | int = "live",
        activate: bool = True,
        force: bool = False,
    ) -> Json:
        """Register a model, a fitted estimator or a .demur file as the next version of `name`.

        It takes `force` to replace a live version that has other columns or another task.
        """
        query, headers = {"base": base, "activate": activate} | _forced(force), {}
        if isinstance(model, str | os.PathLike):
            spelling = quote(os.fsencode(Path(model).name))
            headers["content-disposition"] = f"attachment; filename*=UTF-8''{spelling}"
        content = model_bytes(model)
        return self._json(
            "POST", _admin(name, "versions"), params=query, content=content, headers=headers
        )

    def versions(self, name: str) -> Json:
        """The versions, the aliases, and who changed what and when."""
        return self._json("GET", _admin(name, "versions"))

    def export(self, name: str, version: int, path: str | os.PathLike[str]) -> None:
        self._download(_admin(name, "versions", version, "file"), path)

    def delete_version(self, name: str, version: int) -> Json:
        return self._json("DELETE", _admin(name, "versions", version))

    def set_alias(self, name: str, alias: str, version: int, *, force: bool = False) -> Json:
        """Promote, or roll back. `force` is as in `push`."""
        path = _admin(name, "aliases", alias)
        return self._json("PUT", path, params=_forced(force), json={"version": version})

    def delete_alias(self, name: str, alias: str) -> Json:
        return self._json("DELETE", _admin(name, "aliases", alias))

    def add_ensemble(
        self,
        name: str,
        ensemble: str,
        source: Source | Sequence[Source],
        rows: Any = None,
        labels: Any = None,
        *,
        base: str | int = "live",
        activate: bool = True,
        **options: Any,
    ) -> Json:
        """Add or replace an ensemble, from a model, an estimator, a .demur file or ONNX files.

        Options: rank, ensemble_reject_rate, fresh, target; for ONNX also columns, classes, output.
        """
        sources = source if isinstance(source, list | tuple) else [source]
        files: list[Any] = [("file", ("file", model_bytes(one))) for one in sources]
        given, options = self._evidence(f"{name}@{base}", rows, labels, options)
        if given:
            files.append(("rows", ("rows", json.dumps(given).encode(), "application/json")))
        form = {k: v if isinstance(v, str) else json.dumps(v) for k, v in options.items()}
        parts = ["ensembles", ensemble]
        return self._change("PUT", name, parts, base, activate, files=files, data=form)

    def add_remote(
        self,
        name: str,
        ensemble: str,
        url: str,
        model: str,
        rows: Any,
        labels: Any = None,
        *,
        base: str | int = "live",
        activate: bool = True,
        **options: Any,
    ) -> Json:
        """Add the model `model` of the server at `url`. Options are the route's other fields."""
        given, options = self._evidence(f"{name}@{base}", rows, labels, options)
        body = {"url": url, "model": model} | given | options
        return self._change("PUT", name, ["ensembles", ensemble], base, activate, json=body)

    def remove_ensemble(
        self, name: str, ensemble: str, *, base: str | int = "live", activate: bool = True
    ) -> Json:
        return self._change("DELETE", name, ["ensembles", ensemble], base, activate)

    def set_rank(
        self,
        name: str,
        ensemble: str,
        rank: int,
        *,
        base: str | int = "live",
        activate: bool = True,
    ) -> Json:
        order = self.describe(f"{name}@{base}")["policy"]["order"]
        if ensemble not in order or not 1 <= rank <= len(order):
            raise OptionError(f"Give one of {', '.join(order)}, and a rank up to {len(order)}.")
        order.remove(ensemble)
        order.insert(rank - 1, ensemble)
        return self.set_policy(name, base=base, activate=activate, order=order)

    def calibrate(
        self,
        name: str,
        rows: Any = None,
        labels: Any = None,
        *,
        base: str | int = "live",
        activate: bool = True,
        **options: Any,
    ) -> Json:
        """Give a dial: reject_rate, max_error, max_miss or ensemble_reject_rate.

        `groups` are the rows' groups, or name their column; by default, as in training.
        """
        given, dial = self._evidence(f"{name}@{base}", rows, labels, options)
        if "max_miss" in dial:
            from demur.core.data.cells import as_text

            dial["max_miss"] = {as_text(label): most for label, most in dial["max_miss"].items()}
        return self._change("POST", name, ["calibrate"], base, activate, json=given | dial)

    def set_policy(
        self, name: str, *, base: str | int = "live", activate: bool = True, **fields: Any
    ) -> Json:
        """Any of the policy's fields, such as order, thresholds or ultimate."""
        return self._change("PATCH", name, ["policy"], base, activate, json=fields)

    def list_keys(self) -> list[Json]:
        return list(self._json("GET", "/v1/admin/keys")["keys"])

    def create_key(self, name: str, scope: str = "predict") -> str:
        """The key, which the service cannot show again."""
        return str(self._json("POST", "/v1/admin/keys", json={"name": name, "scope": scope})["key"])

    def revoke_key(self, name: str) -> Json:
        return self._json("DELETE", route("v1", "admin", "keys", name))

    def queue(self, name: str, **settings: Any) -> Json:
        """The review queue's state, after any of enabled, max_rows, max_mb and retention_days."""
        body = _given(settings) or None
        return self._json("PUT" if body else "GET", _admin(name, "queue"), json=body)

    def reviews(
        self,
        model: str | None = None,
        status: str = "pending",
        limit: int = 50,
        offset: int = 0,
        search: str | None = None,
    ) -> Json:
        query = {
            "model": model,
            "status": status,
            "limit": limit,
            "offset": offset,
            "search": search,
        }
        return self._json("GET", "/v1/reviews", params=_given(query))

    def review(self, review_id: str) -> Json:
        return self._json("GET", route("v1", "reviews", review_id))

    def give_verdict(
        self, review_id: str, label: Any, confidence: float, *, replace: bool = False
    ) -> Json:
        body = {"label": plain(label), "confidence": confidence, "replace": replace}
        return self._json("POST", route("v1", "reviews", review_id, "verdict"), json=body)

    def dismiss(self, review_id: str) -> Json:
        return self._json("DELETE", route("v1", "reviews", review_id))

    def export_verdicts(
        self,
        model: str,
        path: str | os.PathLike[str],
        *,
        min_confidence: float = 0,
        details: bool = False,
    ) -> None:
        """Write the reviewed rows and their labels as CSV."""
        query = {"model": model, "min_confidence": min_confidence, "details": details}
        self._download("/v1/reviews/export", path, params=query)

    def log(self, name: str, **settings: Any) -> Json:
        """The decision log's state, after any change.

        Settings: enabled, key, audit_rate, store_rows, retention_days, max_rows and max_mb.
        """
        body = _given(settings) or None
        return self._json("PUT" if body else "GET", _admin(name, "log"), json=body)

    def export_log(
        self,
        name: str,
        path: str | os.PathLike[str],
        *,
        labelled: bool = False,
        days: float | None = None,
    ) -> None:
        """As Parquet if `path` ends in .parquet, else CSV. `labelled` gives a file to train on."""
        kind = "parquet" if Path(path).suffix.lower() in (".parquet", ".pq") else "csv"
        query = _given({"format": kind, "labelled": labelled, "days": days})
        self._download(_admin(name, "log", "export"), path, params=query)

    def outcomes(self, name: str, outcomes: Any, **options: Any) -> Json:
        """Objects or a frame, of `label` and `decision_id` or `key`; or a table's path."""
        params = {option: spelled(value) for option, value in _given(options).items()}
        body = _file(outcomes) if is_path(outcomes) else {"json": {"outcomes": as_rows(outcomes)}}
        return self._json("POST", route("v1", "models", name, "outcomes"), params=params, **body)

    def monitor(self, model: str) -> Json:
        return self._json("GET", route("v1", "models", model, "monitor"))

    def set_shadow(self, name: str, version: int) -> Json:
        return self._json("PUT", _admin(name, "shadow"), json={"version": version})

    def delete_shadow(self, name: str) -> Json:
        return self._json("DELETE", _admin(name, "shadow"))

    def ready(self) -> bool:
        try:
            return bool(self._json("GET", "/health/ready")["ready"])
        except ServiceError:
            return False

    def metrics(self) -> str:
        return self.request("GET", "/metrics").text

    def _evidence(self, model: str, rows: Any, labels: Any, options: Json) -> tuple[Json, Json]:
        """A request's rows, labels and groups, and the options that were not about those."""
        from demur.app.client.labelled_rows import OPTIONS, evidence

        options = _given(options)
        own = {name: options.pop(name) for name in OPTIONS if name in options}
        if rows is None:
            if unused := [*own, *["labels"] * (labels is not None)]:
                raise OptionError(f"{unused[0]} goes with rows, and there are none.")
            return {}, options
        certifying = "max_error" in options or "max_miss" in options
        return _given(evidence(self.describe(model), rows, labels, own, certifying)), options

    def _download(self, source: str, path: str | os.PathLike[str], **options: Any) -> None:
        with (
            closing(self.request("GET", source, stream=True, **options)) as response,
            write_whole(path) as draft,
            draft.open("wb") as file,
        ):
            try:
                file.writelines(response.iter_bytes())
            except httpx.HTTPError as error:
                raise ServiceError(f"The download broke off ({error}). Try again.") from error

    def _change(
        self, method: str, name: str, parts: list[str], base: str | int, activate: bool, **body: Any
    ) -> Json:
        query = {"base": base, "activate": activate}
        return self._json(method, _admin(name, *parts), params=query, **body)


def _admin(name: str, *parts: object) -> str:
    return route("v1", "admin", "models", name, *parts)


def _forced(force: bool) -> Json:
    return {"force": True} if force else {}


def _file(path: str | os.PathLike[str]) -> Json:
    return {"content": Path(path).read_bytes(), "headers": {"content-type": "text/csv"}}


def _given(fields: Mapping[str, Any]) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
