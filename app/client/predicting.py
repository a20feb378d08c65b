"""The client's methods that predict, and that compare two versions."""

from functools import partial
from typing import Any

from demur.app.client.payloads import as_list, as_query, as_rows, file_body, is_path
from demur.app.client.transport import route, without_none
from demur.app.client.versions import VersionMethods
from demur.app.schemas.base import Json
from demur.app.schemas.models import ModelDescription
from demur.core.errors import OptionError


class PredictionMethods(VersionMethods):
    """The part of `Client` that sends rows to be decided."""

    def predict(self, model: str, rows: Any, **query: Any) -> Json:
        """Decide on some rows.

        Parameters
        ----------
        model : str
            A name, name@alias or name@version.
        rows : list, array, data frame or path
            The rows, or a file that the service is to read.
        explain : bool, default=False
            Whether to add each ensemble's answer.
        columns : bool, default=False
            Whether to add the columns that weighed most.
        queue : bool, default=True
            False keeps the rows out of the review queue.
        log : bool, default=True
            False keeps them out of the decision log and the monitor.
        per : str, optional
            A column. The rows that share its value get one decision.
        groups : array-like of shape (n_rows,), optional
            Each row's group, in place of `per`. It cannot go with a file.
        **query
            File options.

        Returns
        -------
        dict
            The `model`, the `version` that answered, and its `predictions`. Check each one's
            `rejected`, since the answer to a rejected row is only a guess. Each has a `situation`
            too, if the model's training rows had entities or a time.

        Examples
        --------
        >>> reply = client.predict("credit", [{"age": 41, "debt": 0.4}])  # doctest: +SKIP
        >>> reply["predictions"][0]["rejected"]  # doctest: +SKIP
        False
        """
        groups = as_list(query.pop("groups", None))
        if not is_path(rows):
            body = {"json": without_none({"rows": as_rows(rows), "groups": groups})}
        elif groups is None:
            body = file_body(rows)
        else:
            raise OptionError("With a file of rows, `per` names the column of their groups.")
        path = route("v1", "models", model, "predict")
        return self._json("POST", path, params=as_query(query), **body)

    def infer(self, model: str, request: Json) -> Json:
        """Send a request of the Open Inference Protocol, as JSON.

        Parameters
        ----------
        model : str
            A name, name@alias or name@version.
        request : dict
            The protocol's request, whose `inputs` are one matrix, or one tensor for each column.

        Returns
        -------
        dict
            The protocol's reply, with a tensor in `outputs` for each field of a prediction.

        Examples
        --------
        >>> matrix = {"name": "rows", "datatype": "FP64", "shape": [1, 2], "data": [41, 0.4]}
        >>> reply = client.infer("credit", {"inputs": [matrix]})  # doctest: +SKIP
        """
        return self._json("POST", route("v2", "models", model, "infer"), json=request)

    def compare(
        self, first: str, second: str, rows: Any = None, labels: Any = None, **options: Any
    ) -> Json:
        """Compare two versions on the same rows, which are neither queued nor logged.

        Parameters
        ----------
        first, second : str
            The versions, each as a name, name@alias or name@version.
        rows : list, array, data frame or path, optional
            The rows. By default, the traffic that `second` has scored in the shadow of `first`.
        labels : array-like of shape (n_rows,), optional
            Their true labels, without which neither version can be called better.
        **options
            `target` to name the column of labels, `groups` for the rows' groups or their column,
            and file options.

        Returns
        -------
        dict
            The figures of `first` and `second`, the `counts` of how often they agree, and the
            `paired` test of which is better. Given rows, it also lists their `differences`.

        Examples
        --------
        >>> result = client.compare("credit@1", "credit@2", "test.csv")  # doctest: +SKIP
        >>> result["paired"]["better"]  # doctest: +SKIP
        'second'
        """
        if rows is None:
            unused = without_none(options | {"labels": labels})
            if unused:
                raise OptionError(f"{next(iter(unused))} goes with rows, and there are none.")
            return self._compare_in_shadow(first, second)
        return self._compare_on_rows(first, second, rows, labels, without_none(options))

    def _compare_on_rows(
        self, first: str, second: str, rows: Any, labels: Any, options: Json
    ) -> Json:
        """Have both versions predict the rows, and compare their answers here."""
        # These need NumPy, which the client does not load until it must.
        from demur.app.client.comparison import compare, reading_key, score
        from demur.app.client.labelled_rows import request_rows

        scored_versions = []
        rows_by_reading: dict[object, Json] = {}  # a pipe can be read only once
        for model in (first, second):
            reply = self.describe(model)
            description = ModelDescription.model_validate(reply)
            reading = reading_key(description)
            if reading not in rows_by_reading:
                rows_by_reading[reading] = request_rows(reply, rows, labels, options, False)
            pinned = f"{description.model}@{description.version}"  # an alias may move meanwhile
            predict = partial(self.predict, pinned, queue=False, log=False)
            scored_versions.append(score(predict, description, rows_by_reading[reading]))
        return compare(*scored_versions).to_json()

    def _compare_in_shadow(self, first: str, second: str) -> Json:
        """Fetch the service's comparison of `first` with `second`, which was its shadow."""
        if first.partition("@")[0] != second.partition("@")[0]:
            raise OptionError("Give rows to compare on: a shadow is a version of the same model.")
        query = {"version": self.describe(second)["version"]}
        return self._json("GET", route("v1", "models", first, "shadow"), params=query)
