"""The client's methods for models, their versions and their aliases."""

import os
from pathlib import Path
from urllib.parse import quote

from demur.app.client.payloads import Source, is_path, model_bytes
from demur.app.client.transport import FilePath, Transport, admin_route, request_body, route
from demur.app.schemas.base import Json
from demur.app.schemas.versions import VersionChoice


class VersionMethods(Transport):
    """The part of `Client` that describes models, stores versions and moves aliases."""

    def models(self) -> list[Json]:
        """List the models.

        Returns
        -------
        list of dict
            Each model's `name`, its live `version` and its `aliases`.

        Examples
        --------
        >>> client.models()  # doctest: +SKIP
        [{'name': 'credit', 'version': 2, 'aliases': {'live': 2}}]
        """
        return list(self._json("GET", "/v1/models")["models"])

    def describe(self, model: str) -> Json:
        """Describe one version of a model.

        Parameters
        ----------
        model : str
            A name, name@alias or name@version.

        Returns
        -------
        dict
            Its `schema`, `classes`, `ensembles`, `policy`, expected `quality`, any `certificate`,
            all its `rules`, and an `example` row.

        Examples
        --------
        >>> client.describe("credit")["classes"]  # doctest: +SKIP
        ['bad', 'good']
        """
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
        """Register a model as the next version of `name`.

        Parameters
        ----------
        name : str
            The name to serve it under, which may be new.
        model : Model, fitted estimator, path or bytes
            The model, or its .demur file.
        base : str or int, default="live"
            The alias that is to point at the new version.
        activate : bool, default=True
            Whether to move that alias.
        force : bool, default=False
            Whether to replace a live version that has other columns or another task.

        Returns
        -------
        dict
            The new version, as `describe` gives it.

        Examples
        --------
        >>> client.push("credit", "credit.demur", base="staging")["version"]  # doctest: +SKIP
        3
        """
        query = {"base": base, "activate": activate} | _force_query(force)
        headers = {}
        if is_path(model):  # the history keeps the file's name
            file_name = quote(os.fsencode(Path(model).name))
            headers["content-disposition"] = f"attachment; filename*=UTF-8''{file_name}"
        content = model_bytes(model)
        path = admin_route(name, "versions")
        return self._json("POST", path, params=query, content=content, headers=headers)

    def versions(self, name: str) -> Json:
        """List a model's versions and aliases, and who changed what and when.

        Parameters
        ----------
        name : str
            The model's name.

        Returns
        -------
        dict
            Its `aliases`, the `versions` that exist, and its whole `history`, newest first.

        Examples
        --------
        >>> client.versions("credit")["aliases"]  # doctest: +SKIP
        {'live': 2, 'staging': 3}
        """
        return self._json("GET", admin_route(name, "versions"))

    def export(self, name: str, version: int, path: FilePath) -> None:
        """Save a version as a .demur file.

        Parameters
        ----------
        name : str
            The model's name.
        version : int
            The version's number.
        path : str or path
            The file to write.

        Examples
        --------
        >>> client.export("credit", 2, "credit-2.demur")  # doctest: +SKIP
        """
        self._download(admin_route(name, "versions", version, "file"), path)

    def delete_version(self, name: str, version: int) -> Json:
        """Delete a version, and the weights that no other version shares.

        Parameters
        ----------
        name : str
            The model's name.
        version : int
            The number of a version that no alias points at.

        Returns
        -------
        dict
            The `model`, and the number that was `deleted`.

        Examples
        --------
        >>> client.delete_version("credit", 1)  # doctest: +SKIP
        {'model': 'credit', 'deleted': 1}
        """
        return self._json("DELETE", admin_route(name, "versions", version))

    def set_alias(self, name: str, alias: str, version: int, *, force: bool = False) -> Json:
        """Point an alias at a version, to promote it or to roll back.

        Parameters
        ----------
        name : str
            The model's name.
        alias : str
            The alias, which may be new. Callers get "live" unless they name another.
        version : int
            The version's number.
        force : bool, default=False
            Whether to replace a live version that has other columns or another task.

        Returns
        -------
        dict
            The `model`, the `alias` and its `version`.

        Examples
        --------
        >>> client.set_alias("credit", "live", 3)  # doctest: +SKIP
        {'model': 'credit', 'alias': 'live', 'version': 3}
        """
        path = admin_route(name, "aliases", alias)
        body = request_body(VersionChoice, version=version)
        return self._json("PUT", path, params=_force_query(force), json=body)

    def delete_alias(self, name: str, alias: str) -> Json:
        """Remove an alias. Its version stays.

        Parameters
        ----------
        name : str
            The model's name.
        alias : str
            The alias. Without "live", the model is out of service.

        Returns
        -------
        dict
            The `model`, and the alias that was `deleted`.

        Examples
        --------
        >>> client.delete_alias("credit", "staging")  # doctest: +SKIP
        {'model': 'credit', 'deleted': 'staging'}
        """
        return self._json("DELETE", admin_route(name, "aliases", alias))


def _force_query(force: bool) -> Json:
    """Return the query parameter `force`, or none if it is not asked for."""
    return {"force": True} if force else {}
