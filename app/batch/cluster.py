"""Train on a Dask cluster, through joblib's backend."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib import import_module

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from demur.core.errors import DemurError, MissingExtraError, OptionError

try:
    import distributed
except ImportError:
    raise MissingExtraError("--cluster", "cluster") from None

PATIENCE = 10  # seconds to wait for the scheduler, and then for its first worker


class OneThread(distributed.WorkerPlugin):
    """Limits BLAS to one thread on every worker, including those that join later.

    The number of threads changes how sums are rounded, and the model must not depend on it.
    """

    name = "demur-one-thread"

    def setup(self, worker: object) -> None:
        """Load the libraries that training uses, and limit their threads. Dask calls this."""
        import_module("demur.core.training.train")  # only loaded libraries can be limited
        threadpool_limits(1)


@contextmanager
def on_cluster(address: str) -> Iterator[None]:
    """Within this context, run joblib's tasks on the workers of the scheduler at `address`."""
    try:
        client = distributed.Client(address, timeout=PATIENCE)
    except (OSError, ValueError) as error:
        raise OptionError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise OptionError(f"The cluster has no workers. Run: dask worker {address}") from None
        try:
            client.register_plugin(OneThread())
        except ImportError as error:
            raise OptionError(f"Install demur on the scheduler and workers: {error}.") from error
        try:
            with parallel_config(backend="dask", client=client):
                yield
        except (distributed.KilledWorker, CancelledError) as error:
            raise DemurError(f"The cluster gave up the training: {error}") from error
