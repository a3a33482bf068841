"""Where an episode keeps its warehouse and its export, and how they are put back as they were."""

import shutil
import subprocess
import uuid
from contextlib import contextmanager

from .commands import Addresses
from .faults import BALLAST

_DISK_SIZE = "24m"
_KEPT = ("lake", "bi")


@contextmanager
def small_disk(folder):
    """A file system that can really be filled, where mounting is allowed. Otherwise a plain folder."""
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "soak", folder]
    is_mounted = subprocess.run(command, capture_output=True).returncode == 0
    try:
        yield folder
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


class Folder:
    endpoint = None

    def __init__(self, disk):
        self.disk = disk
        self.addresses = Addresses(*(str(disk / name) for name in _KEPT))
        self.clear_litter()

    def clear_litter(self):
        """What filled the disk, and the temporary files of killed processes."""
        (self.disk / BALLAST).unlink(missing_ok=True)
        shutil.rmtree(self.disk / "tmp", ignore_errors=True)
        (self.disk / "tmp").mkdir()

    def fetch(self):
        """Makes the disk show what runlake has written."""

    def send(self):
        """Makes runlake find what is on the disk."""

    def save(self, image):
        _copy(self.disk, image)

    def restore(self, image):
        _copy(image, self.disk)
        self.send()


class Store(Folder):
    """The disk has a mirror of its objects, so that the same checks serve, and no fault can strike them."""

    def __init__(self, disk, server, bucket):
        super().__init__(disk)
        self.endpoint, self._fs, self._bucket = server.endpoint, server.fs, bucket
        self._move()

    def _move(self):
        self._prefix = f"{self._bucket}/{uuid.uuid4().hex}/"
        self.addresses = Addresses(*(f"s3://{self._prefix}{name}" for name in _KEPT))
        # By key, the ETag and the content, as last fetched.
        self._objects = {}

    def fetch(self):
        found = self._fs.find(self._prefix, detail=True)
        tags = {key: entry["ETag"] for key, entry in found.items() if entry["type"] == "file"}
        for key in self._objects.keys() - tags.keys():
            del self._objects[key]
            self._mirrored(key).unlink(missing_ok=True)
        for key, tag in tags.items():
            if tag != self._objects.get(key, [None])[0]:
                self._objects[key] = tag, (data := self._fs.cat_file(key, max_concurrency=1))
                self._mirrored(key).parent.mkdir(parents=True, exist_ok=True)
                self._mirrored(key).write_bytes(data)

    def send(self):
        files = (path for name in _KEPT for path in (self.disk / name).rglob("*") if path.is_file())
        wanted = {f"{self._prefix}{path.relative_to(self.disk)}": path.read_bytes() for path in files}
        if not wanted:
            self._move()  # SeaweedFS goes on listing the folders of removed objects
        if surplus := self._objects.keys() - wanted.keys():
            self._fs.rm(sorted(surplus))
        self._objects = {key: held for key, held in self._objects.items() if held[1] == wanted.get(key)}
        for key in wanted.keys() - self._objects.keys():
            self._objects[key] = self._fs.pipe_file(key, wanted[key])["ETag"], wanted[key]

    def _mirrored(self, key):
        return self.disk / key.removeprefix(self._prefix)


def _copy(source, target):
    for name in _KEPT:
        shutil.rmtree(target / name, ignore_errors=True)
        if (source / name).exists():
            shutil.copytree(source / name, target / name, symlinks=True)
