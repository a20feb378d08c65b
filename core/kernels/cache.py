"""numba's cache of compiled kernels, keyed on all their sources, and needing no writable folder."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching

# numba keys its cache on the defining file alone, so a kernel would keep an old copy of one that it
# calls in another file, also after an upgrade.
_DIGEST_OF_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).digest()


class _ReadOnly:
    """Makes a cache locator accept a folder that it cannot write to.

    A host with no writable folder then still loads the kernels that were compiled into its image.
    """

    def ensure_cache_path(self) -> None:
        """Skip numba's test of whether the folder can be written to."""


class _ReadOnlyConfiguredFolder(_ReadOnly, caching.UserProvidedCacheLocator):
    """Finds kernels in the folder that NUMBA_CACHE_DIR names."""


class _ReadOnlyBesideSource(_ReadOnly, caching.InTreeCacheLocator):
    """Finds kernels in the __pycache__ folder beside their source."""


class _CacheWithFallbacks(caching.CompileResultCacheImpl):
    """Tries numba's writable folders first, and then the read-only ones."""

    _locator_classes = (
        *caching.CacheImpl._locator_classes,
        _ReadOnlyConfiguredFolder,
        _ReadOnlyBesideSource,
    )


class KernelCache(caching.FunctionCache):
    """The cache of one kernel, which goes stale when any file of this package changes."""

    _impl_class = _CacheWithFallbacks

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _DIGEST_OF_SOURCES

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the kernel's machine code for these argument types, or None if there is none.

        numba would first import all that it can compile, which loading does not need.
        """
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None

    def _guard_against_spurious_io_errors(self) -> suppress:
        """Ignore disk errors, so that a kernel that cannot be loaded or saved still runs."""
        return suppress(OSError)
