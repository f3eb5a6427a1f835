"""A file system of a few megabytes, to fill."""

import base64
import contextlib
import errno
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path


def noise(size, seed):
    """Text that takes up room, as it hardly compresses."""
    return base64.b64encode(random.Random(seed).randbytes(size * 3 // 4)).decode()


class SmallDisk:
    """Mounted over a folder, with a copy of what that has."""

    def __init__(self, folder, megabytes):
        self.folder, self.filler = folder, folder / "filler"
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["cp", "-a", folder, copy := Path(scratch) / "copy"], check=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "none", folder], check=True)
            subprocess.run(["cp", "-aT", copy, folder], check=True)

    def fill(self, leaving=0):
        """Takes all but that many bytes."""
        with self.filler.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC
            os.truncate(file.fileno(), max(file.tell() - leaving, 0))

    def free_bytes(self):
        return shutil.disk_usage(self.folder).free

    def unmount(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)


@contextlib.contextmanager
def small_disk(folder, megabytes):
    disk = SmallDisk(folder, megabytes)
    try:
        yield disk
    finally:
        disk.unmount()
