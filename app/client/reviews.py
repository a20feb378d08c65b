"""The client's methods for the review queue."""

from typing import Any

from demur.app.client.payloads import plain
from demur.app.client.transport import (
    FilePath,
    Transport,
    admin_route,
    request_body,
    route,
    without_none,
)
from demur.app.schemas.base import Json
from demur.app.schemas.reviews import NewVerdict, QueueChange


class ReviewMethods(Transport):
    """The part of `Client` that works the queue of rejected rows."""

    def queue(self, name: str, **settings: Any) -> Json:
        """Show a model's review queue, after changing any of its settings.

        Parameters
        ----------
        name : str
            The model's name.
        **settings
            `enabled`, to store rejected rows; `max_rows` and `max_mb`, which cap the rows that
            wait; and `retention_days`. Those that are left out stay as they are.

        Returns
        -------
        dict
            The settings, and how many rows are `pending` and `reviewed`.

        Examples
        --------
        >>> client.queue("credit", enabled=True)["pending"]  # doctest: +SKIP
        0
        """
        return self._settings(admin_route(name, "queue"), QueueChange, settings)

    def reviews(
        self,
        model: str | None = None,
        status: str = "pending",
        limit: int = 50,
        offset: int = 0,
        search: str | None = None,
    ) -> Json:
        """List a page of queued rows.

        Parameters
        ----------
        model : str, optional
            A model's name. By default, the rows of all models are listed.
        status : {"pending", "reviewed"}, default="pending"
            Pending rows come costliest first, and reviewed ones latest first.
        limit : int, default=50
            The most rows on the page, up to 1,000.
        offset : int, default=0
            How many rows to skip.
        search : str, optional
            A key or an id, to list only the rows that have it.

        Returns
        -------
        dict
            The `total` on all pages, and this page's `reviews`, each as `review` gives it.

        Examples
        --------
        >>> client.reviews("credit")["total"]  # doctest: +SKIP
        12
        """
        query = {
            "model": model,
            "status": status,
            "limit": limit,
            "offset": offset,
            "search": search,
        }
        return self._json("GET", "/v1/reviews", params=without_none(query))

    def review(self, review_id: str) -> Json:
        """Show one queued row.

        Parameters
        ----------
        review_id : str
            The id that the row's prediction was given.

        Returns
        -------
        dict
            Its `status` and `verdict`. A key of scope review sees the `row` and `prediction` too.

        Examples
        --------
        >>> client.review(prediction["review_id"])["status"]  # doctest: +SKIP
        'pending'
        """
        return self._json("GET", route("v1", "reviews", review_id))

    def give_verdict(
        self, review_id: str, label: Any, confidence: float, *, replace: bool = False
    ) -> Json:
        """Give a queued row its label.

        Parameters
        ----------
        review_id : str
            The row's id.
        label : str, bool or number
            A class, or for regression a number.
        confidence : float
            How sure the reviewer is, from 0 to 1.
        replace : bool, default=False
            Whether to overrule an earlier verdict, which otherwise stands.

        Returns
        -------
        dict
            The row's `status` and `verdict`.

        Examples
        --------
        >>> client.give_verdict(review_id, "bad", 0.9)["status"]  # doctest: +SKIP
        'reviewed'
        """
        body = request_body(NewVerdict, label=plain(label), confidence=confidence, replace=replace)
        return self._json("POST", route("v1", "reviews", review_id, "verdict"), json=body)

    def dismiss(self, review_id: str) -> Json:
        """Erase a queued row at once.

        Parameters
        ----------
        review_id : str
            The row's id.

        Returns
        -------
        dict
            What remains of it: its `status`, and any `verdict`.

        Examples
        --------
        >>> client.dismiss(review_id)["status"]  # doctest: +SKIP
        'dismissed'
        """
        return self._json("DELETE", route("v1", "reviews", review_id))

    def export_verdicts(
        self, model: str, path: FilePath, *, min_confidence: float = 0, details: bool = False
    ) -> None:
        """Save the reviewed rows with their labels as CSV, to train on.

        Parameters
        ----------
        model : str
            The model's name.
        path : str or path
            The file to write.
        min_confidence : float, default=0
            Verdicts that are less sure than this are left out.
        details : bool, default=False
            Whether to add each verdict's key, id, confidence, reviewer and time.

        Examples
        --------
        >>> client.export_verdicts("credit", "verdicts.csv", min_confidence=0.8)  # doctest: +SKIP
        """
        query = {"model": model, "min_confidence": min_confidence, "details": details}
        self._download("/v1/reviews/export", path, params=query)
