"""The client's methods for keys."""

from demur.app.client.transport import Transport, request_body, route
from demur.app.schemas.base import Json
from demur.app.schemas.keys import NewKey


class KeyMethods(Transport):
    """The part of `Client` that makes, lists and revokes keys."""

    def list_keys(self) -> list[Json]:
        """List the keys that were made through the API.

        Returns
        -------
        list of dict
            Each key's `name`, `scope` and `created_at`.

        Examples
        --------
        >>> [key["name"] for key in client.list_keys()]  # doctest: +SKIP
        ['website']
        """
        return list(self._json("GET", "/v1/admin/keys")["keys"])

    def create_key(self, name: str, scope: str = "predict") -> str:
        """Make a key.

        Parameters
        ----------
        name : str
            Who is to use it. The history and the verdicts name their authors by it.
        scope : {"predict", "review", "admin"}, default="predict"
            What it may do. Each scope allows all that those before it allow.

        Returns
        -------
        str
            The key, which the service cannot show again.

        Examples
        --------
        >>> key = client.create_key("website")  # doctest: +SKIP
        """
        body = request_body(NewKey, name=name, scope=scope)
        return str(self._json("POST", "/v1/admin/keys", json=body)["key"])

    def revoke_key(self, name: str) -> Json:
        """Revoke a key. Every worker refuses it within a second.

        Parameters
        ----------
        name : str
            The key's name.

        Returns
        -------
        dict
            That name, as `revoked`.

        Examples
        --------
        >>> client.revoke_key("website")  # doctest: +SKIP
        {'revoked': 'website'}
        """
        return self._json("DELETE", route("v1", "admin", "keys", name))
