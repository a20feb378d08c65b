"""Write a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a draft beside `path`, which takes its place only if the block ends well.

    A new file is for its owner alone, since what demur writes tells of people's rows.
    """
    target = Path(path)
    if target.exists() and not target.is_file():  # such as /dev/stdout, which must stay itself
        yield target
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(2, "No such folder", str(Path(path).parent))
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        draft.touch(0o600)
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
