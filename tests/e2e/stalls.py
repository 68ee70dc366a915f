"""File systems that stop answering: a frozen ext4, and a FUSE mount whose server is stopped."""

import contextlib
import os
import signal
import subprocess

import pytest
from harness import IS_ROOT, PYTHON, process_state, wait_until

# It has only its root, a folder, and tells the kernel to cache nothing.
FUSE_SERVER = """
import errno, sys
from fusepy import FUSE, FuseOSError, Operations

class Empty(Operations):
    def getattr(self, path, handle=None):
        if path != "/":
            raise FuseOSError(errno.ENOENT)
        return {"st_mode": 0o40777, "st_nlink": 2}

FUSE(Empty(), sys.argv[1], foreground=True, allow_other=True, attr_timeout=0, entry_timeout=0)
"""


def run(*command):
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


class Disk:
    """On a frozen one, a process that writes cannot even be killed."""

    def __init__(self, folder):
        self.folder = folder
        self.frozen = False

    def stall(self):
        run("fsfreeze", "--freeze", self.folder)
        self.frozen = True

    def thaw(self):
        if self.frozen:
            run("fsfreeze", "--unfreeze", self.folder)
        self.frozen = False


class Fuse:
    def __init__(self, folder, server):
        self.folder = folder
        self.server = server

    def stall(self):
        self.server.send_signal(signal.SIGSTOP)
        wait_until(lambda: process_state(self.server.pid) == "T")

    def thaw(self):
        self.server.send_signal(signal.SIGCONT)


def need(device):
    if not IS_ROOT or not os.path.exists(device):
        pytest.skip(f"needs root and {device}, for a file system that stalls")


@contextlib.contextmanager
def freezable_disk(folder):
    need("/dev/loop-control")
    folder.mkdir()
    image = folder.with_suffix(".img")
    run("mke2fs", "-q", "-t", "ext4", image, "16M")
    run("mount", "-o", "loop", image, folder)
    disk = Disk(folder)
    try:
        folder.chmod(0o1777)
        yield disk
    finally:
        disk.thaw()
        run("umount", "--lazy", folder)


@contextlib.contextmanager
def stoppable_fuse(folder):
    need("/dev/fuse")
    folder.mkdir()
    with subprocess.Popen([PYTHON, "-c", FUSE_SERVER, folder]) as server:
        try:
            wait_until(lambda: os.path.ismount(folder), "the FUSE mount")
            yield Fuse(folder, server)
        finally:
            server.kill()
            subprocess.run(["umount", "--lazy", folder], capture_output=True)
