"""numba's cache of compiled kernels, keyed on all their sources, and needing no writable folder."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching

# numba keys its cache on the defining file alone, so a kernel would keep an old copy of one that it
# calls in another file, also after an upgrade.
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).digest()


class _ReadOnly:
    """For a host with no writable folder. What was compiled into its image still loads."""

    def ensure_cache_path(self) -> None:
        pass


class _GivenFolder(_ReadOnly, caching.UserProvidedCacheLocator):
    pass


class _BesideSource(_ReadOnly, caching.InTreeCacheLocator):
    pass


class _Anywhere(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CacheImpl._locator_classes, _GivenFolder, _BesideSource)


class KernelCache(caching.FunctionCache):
    """A kernel that cannot be loaded is compiled, and one that cannot be saved still runs."""

    _impl_class = _Anywhere

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _SOURCES

    def _guard_against_spurious_io_errors(self) -> suppress:
        return suppress(OSError)
