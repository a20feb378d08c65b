"""The client's methods that make a new version from an old one."""

import json
from collections.abc import Sequence
from typing import Any

from demur.app.client.payloads import Source, model_bytes
from demur.app.client.transport import admin_route, request_body, without_none
from demur.app.client.versions import VersionMethods
from demur.app.schemas.base import Json
from demur.app.schemas.ensembles import NewRemoteEnsemble
from demur.app.schemas.policy import Calibration, PolicyChange
from demur.core.calibration.dials import Dials
from demur.core.errors import OptionError


class ChangeMethods(VersionMethods):
    """The part of `Client` that changes a model's ensembles, dials and policy."""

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
        """Add an ensemble to a model, or replace the one of that name. Nothing is retrained.

        Parameters
        ----------
        name, ensemble : str
            The model's name, and the name that the ensemble is to have in it.
        source : Model, fitted estimator, path, bytes, or a list of paths or bytes
            A model, a .demur file, or one ONNX file for each member.
        rows, labels : optional
            Fresh rows to set its threshold on, and their labels, which show its effect.
        base, activate : default="live" and True
            The alias or version to start from, and whether to move that alias.
        **options
            Its `rank`, where 1 is first, and the `ensemble_reject_rate` to set its threshold at.
            `fresh` says that it was not trained on the rows. For ONNX, `columns` and `classes` in
            its order, and the `output` with the probabilities. For the rows, `target`, `groups`
            and file options.

        Returns
        -------
        dict
            The new version as `describe` gives it, with `certificate_voided`, `notes`, `replaced`
            and, given labels, the `effect` and a `suggested_rank`.

        Examples
        --------
        >>> client.add_ensemble("credit", "forest", "forest.onnx", "fresh.csv")  # doctest: +SKIP
        """
        sources = source if isinstance(source, list | tuple) else [source]
        files: list[Any] = [("file", ("file", model_bytes(member))) for member in sources]
        row_options, fields = _split_options(options)
        labelled_rows = self._labelled_rows(f"{name}@{base}", rows, labels, row_options)
        if labelled_rows:
            files.append(("rows", ("rows", json.dumps(labelled_rows).encode(), "application/json")))
        form = {  # a form holds only text
            field: value if isinstance(value, str) else json.dumps(value)
            for field, value in fields.items()
        }
        path = admin_route(name, "ensembles", ensemble)
        return self._change("PUT", path, base, activate, files=files, data=form)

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
        """Add another server's model as an ensemble.

        Parameters
        ----------
        name, ensemble : str
            The model's name, and the name that the ensemble is to have in it.
        url, model : str
            The other server, whose host must be in the service's DEMUR_REMOTE_HOSTS, and the
            model's name there.
        rows, labels
            Rows to set its threshold on, which are sent to it, and optionally their labels.
        base, activate : default="live" and True
            The alias or version to start from, and whether to move that alias.
        **options
            Those of `add_ensemble`, the `protocol` ("demur" or "oip"), a `timeout` in seconds, and
            `key_env`, the service's variable that holds the key to send. For "oip", also the
            `input` under which to send one matrix, and its `datatype`.

        Returns
        -------
        dict
            The new version, as `add_ensemble` gives it.

        Examples
        --------
        >>> url = "https://partner.example:8000"
        >>> client.add_remote("credit", "partner", url, "risk", "fresh.csv")  # doctest: +SKIP
        """
        row_options, fields = _split_options(options)
        body = request_body(NewRemoteEnsemble, url=url, model=model, **fields)
        body |= self._labelled_rows(f"{name}@{base}", rows, labels, row_options)
        path = admin_route(name, "ensembles", ensemble)
        return self._change("PUT", path, base, activate, json=body)

    def remove_ensemble(
        self, name: str, ensemble: str, *, base: str | int = "live", activate: bool = True
    ) -> Json:
        """Remove an ensemble from a model. The others keep their weights.

        Parameters
        ----------
        name, ensemble : str
            The model's name, and the ensemble's.
        base, activate : default="live" and True
            The alias or version to start from, and whether to move that alias.

        Returns
        -------
        dict
            The new version as `describe` gives it, with `certificate_voided`.

        Examples
        --------
        >>> client.remove_ensemble("credit", "forest")  # doctest: +SKIP
        """
        return self._change("DELETE", admin_route(name, "ensembles", ensemble), base, activate)

    def set_rank(
        self,
        name: str,
        ensemble: str,
        rank: int,
        *,
        base: str | int = "live",
        activate: bool = True,
    ) -> Json:
        """Move an ensemble to another rank. The others keep their order.

        Parameters
        ----------
        name, ensemble : str
            The model's name, and the ensemble's.
        rank : int
            Its new rank, where 1 is first.
        base, activate : default="live" and True
            The alias or version to start from, and whether to move that alias.

        Returns
        -------
        dict
            The new version as `describe` gives it, with `certificate_voided`.

        Examples
        --------
        >>> client.set_rank("credit", "forest", 1)["policy"]["order"][0]  # doctest: +SKIP
        'forest'
        """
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
        """Turn one of a model's dials.

        Parameters
        ----------
        name : str
            The model's name.
        rows, labels : optional
            Fresh rows to set the dial on, and their labels. A certificate needs both.
        base, activate : default="live" and True
            The alias or version to start from, and whether to move that alias.
        **options
            A dial, as `Model.calibrate` takes it: for example `reject_rate`, or `max_error` or
            `max_miss` to certify. `per_group` turns the dial of decisions on groups. `groups` are
            the rows' groups or name their column, by default as in training. `independent` says
            that nothing ties the rows, and `fresh` that none was trained on. `target` names the
            column of labels. The rest are file options, and `notes`, a list that is given
            remarks on how the file was read. `from_log` takes the latest logged rows that have
            outcomes in place of `rows`, and with no dial restores the promise by rejecting more.

        Returns
        -------
        dict
            The new version as `describe` gives it, with `certificate_voided`.

        Examples
        --------
        >>> reply = client.calibrate("credit", "fresh.csv", max_error=0.05)  # doctest: +SKIP
        >>> reply["certificate"]["max_error"]  # doctest: +SKIP
        0.05
        """
        row_options, fields = _split_options(options)
        if fields.get("from_log") and "groups" in row_options:  # a column that the log keeps
            fields["groups"] = row_options.pop("groups")
        body = request_body(Calibration, **_with_classes_as_text(fields))
        certifying = Calibration.model_validate(body).dials().certifies
        body |= self._labelled_rows(f"{name}@{base}", rows, labels, row_options, certifying)
        return self._change("POST", admin_route(name, "calibrate"), base, activate, json=body)

    def set_policy(
        self, name: str, *, base: str | int = "live", activate: bool = True, **fields: Any
    ) -> Json:
        """Set some of a model's policy by hand. This voids a certificate.

        Parameters
        ----------
        name : str
            The model's name.
        base, activate : default="live" and True
            The alias or version to start from, and whether to move that alias.
        **fields
            Any of `order`, `thresholds`, `floor`, `strategy`, `costs`, `class_weights`, `ultimate`,
            `guard`, `priors` and `temperature`. ``ultimate=None`` takes that ensemble's role away.

        Returns
        -------
        dict
            The new version as `describe` gives it, with `certificate_voided`.

        Examples
        --------
        >>> client.set_policy("credit", costs={"bad": 5})  # doctest: +SKIP
        """
        body = request_body(PolicyChange, **fields)
        return self._change("PATCH", admin_route(name, "policy"), base, activate, json=body)

    def _change(self, method: str, path: str, base: str | int, activate: bool, **body: Any) -> Json:
        """Send a request that makes a version from `base`. `body` holds httpx's options."""
        return self._json(method, path, params={"base": base, "activate": activate}, **body)

    def _labelled_rows(
        self, model: str, rows: Any, labels: Any, options: Json, certifying: bool = False
    ) -> Json:
        """Return the `rows`, `labels` and `groups` of a request, as far as there are any.

        A file is read here, with the columns of `model`. If `certifying`, it must have labels.
        """
        from demur.app.client.labelled_rows import request_rows

        if rows is not None:
            return without_none(
                request_rows(self.describe(model), rows, labels, options, certifying)
            )
        unused = without_none(options | {"labels": labels})
        if unused:
            raise OptionError(f"{next(iter(unused))} goes with rows, and there are none.")
        return {}


def _split_options(options: Json) -> tuple[Json, Json]:
    """Return the options that say how to read the rows, and the rest. None is dropped."""
    from demur.app.client.labelled_rows import OPTIONS

    fields = without_none(options)
    row_options = {name: fields.pop(name) for name in OPTIONS if name in fields}
    return row_options, fields


def _with_classes_as_text(fields: Json) -> Json:
    """Return the fields with the classes in any dial as text, which the keys of JSON must be."""
    from demur.core.data.cells import as_text

    converted = dict(fields)
    for dial in Dials.declared():
        if dial.form == "by_class" and dial.name in fields:
            by_class = fields[dial.name]
            converted[dial.name] = {as_text(label): value for label, value in by_class.items()}
    return converted
