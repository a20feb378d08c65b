"""Write a file whole or not at all."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_OWNER_ONLY = 0o600  # what demur writes tells of people's rows


@contextmanager
def write_whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the path of a draft to write, which replaces `path` only if the block raises nothing.

    A new file can be read by its owner alone, and an existing one keeps its permissions. A device
    or pipe, such as /dev/stdout, cannot be replaced, and so is yielded itself.
    """
    destination = Path(path)
    if destination.exists() and not destination.is_file():
        yield destination
        return
    destination = destination.resolve()  # a symbolic link stays one
    if not destination.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(Path(path).parent))
    # The draft lies in the same folder, since a rename is atomic only within a file system.
    draft = destination.with_name(f".{secrets.token_hex(4)}.{destination.name}")
    try:
        draft.touch(_OWNER_ONLY)
        yield draft
        if destination.exists():
            draft.chmod(destination.stat().st_mode)
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(destination)
    finally:
        draft.unlink(missing_ok=True)
