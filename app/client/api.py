"""The `Client`, which gathers the methods of every part of the API."""

from demur.app.client.changes import ChangeMethods
from demur.app.client.keys import KeyMethods
from demur.app.client.monitoring import MonitoringMethods
from demur.app.client.predicting import PredictionMethods
from demur.app.client.reviews import ReviewMethods


class Client(PredictionMethods, ChangeMethods, ReviewMethods, MonitoringMethods, KeyMethods):
    """A connection to a running demur service, with a method for each route.

    Methods return the service's JSON as plain dictionaries and lists, whose fields are declared in
    `demur.app.schemas`. A refusal raises `demur.app.client.ServiceError`, which has the HTTP
    `status` and the error's `code`. Close the client when you are done, or use it in `with`.

    Parameters
    ----------
    url : str, default="http://127.0.0.1:8000"
        The service's address, with any path prefix.
    key : str, optional
        An API key whose scope allows what you mean to do. Only `ready` works without one.
    timeout : float, default=300
        How many seconds to wait for a reply. Calibrating on many rows can take minutes.

    Notes
    -----
    A parameter called `model` takes "credit", "credit@staging" or "credit@3". One called `name`
    takes "credit" alone.

    A change to a model makes a new version. It starts from `base`, which is an alias or a version,
    and moves that alias to the new version unless `activate` is false.

    `rows` are dictionaries or lists, an array, a data frame, or the path of a file or of a folder
    of waveforms. Without `labels`, those are sought in the column `target`, by default the one that
    the model was trained on. *File options* such as ``decimal="comma"`` say how to read a file.
    They are those of the commands.

    Examples
    --------
    >>> from demur import Client
    >>> with Client("http://127.0.0.1:8000", key) as client:  # doctest: +SKIP
    ...     client.push("credit", "credit.demur")["version"]
    ...     client.predict("credit", [{"age": 41, "debt": 0.4}])["predictions"][0]["label"]
    1
    'good'
    """
