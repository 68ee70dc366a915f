"""A disk of its own for the daemon's state folder, small enough to fill."""

import contextlib

from harness import tmpfs
from stalls import need, run


@contextlib.contextmanager
def ext4(folder, mib, files):
    """It has a journal, and the loop device passes each sync on to the disk under its image."""
    need("/dev/loop-control")
    folder.mkdir()
    image = folder.with_suffix(".img")
    journal_mib, inode_bytes = 16, 256
    size = f"{mib + journal_mib + (files * inode_bytes >> 20)}M"
    layout = ["-b", 4096, "-m", 0, "-N", files, "-I", inode_bytes, "-J", f"size={journal_mib}"]
    run("mke2fs", "-q", "-t", "ext4", *layout, image, size)
    run("mount", "-o", "loop,noinit_itable", image, folder)
    try:
        yield
    finally:
        run("umount", "--lazy", folder)


def state_disk(kind, folder, jobs):
    """Makes the folder, with room for the records and logs of about that many jobs."""
    if kind == "ext4":
        return ext4(folder, 32 + jobs // 200, files=50_000 + 6 * jobs)
    assert kind == "tmpfs", f"CAMPAIGN_DISK is {kind}, and must be tmpfs or ext4"
    return tmpfs(folder, f"size={32 + jobs // 400}m,nr_inodes=0,mode=755")
