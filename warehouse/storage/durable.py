"""File operations that survive a crash. All of them leave permissions to the umask and setgid."""

import errno
import os
import shutil
from pathlib import Path


def write_file(path: Path, data: bytes) -> None:
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        # Some file systems have no hard links, and Linux refuses one to another user's read-only file.
        shutil.copyfile(source, target)
        sync(target)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some NFS and FUSE mounts cannot sync a directory.
        if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP, errno.ENOSYS) or not path.is_dir():
            raise
    finally:
        os.close(descriptor)


def point_current_at(root: Path, snapshot_name: str) -> None:
    """The one atomic step that commits."""
    link = root / "current.partial"
    link.unlink(missing_ok=True)
    link.symlink_to(Path("snapshots") / snapshot_name)
    os.replace(link, root / "current")
    sync(root)


def remove_tree(path: Path) -> None:
    """Renames first, so that a crash leaves nothing that looks like a snapshot."""
    if not path.suffix:
        doomed = path.with_suffix(".removed")
        shutil.rmtree(doomed, ignore_errors=True)
        path = path.rename(doomed)
    # Another user's leftovers may be beyond our rights; their next load clears them.
    shutil.rmtree(path, ignore_errors=True)
