"""Runs gpu-lease as the campaign's users do, against a daemon that comes and goes."""

import json
import subprocess

from harness import as_user, wait_until

AWAY_OR_BUSY = (75, 125)


class Client:
    def __init__(self, server, folder, counts):
        self.program = server.sandbox.programs / "gpu-lease"
        self.environment = server.sandbox.environment | {"GPU_LEASE_SOCKET": str(server.socket)}
        self.folder = folder
        self.counts = counts

    def spawn(self, user, *words, output=subprocess.DEVNULL):
        # Popen's own change of user needs a fork, which is slow in a process of this size.
        ids = as_user(user)
        become = (
            f"setpriv --reuid {ids['user']} --regid {ids['group']} --clear-groups" if ids else ""
        )
        return subprocess.Popen(
            [*become.split(), self.program, *map(str, words)],
            env=self.environment,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
        )

    def ask(self, user, command, *words):
        """The command's JSON, or None if the daemon was away or busy."""
        process = self.spawn(user, command, "--json", *words, output=subprocess.PIPE)
        reply = json.loads(process.communicate()[0])
        return None if "error" in reply and process.returncode in AWAY_OR_BUSY else reply

    def insist(self, user, *words):
        """Repeats a command that is safe to repeat, until a daemon has answered it."""
        return wait_until(lambda: self.ask(user, *words), f"an answer to {words}")

    def change(self, user, *words):
        """Repeats a change to a job until it is stored or refused. Returns whether it is stored."""

        def settled():
            reply = self.insist(user, *words)
            # On a full disk, a warning says that a restart of the daemon could undo the change.
            return None if reply.get("warnings") else reply

        return "error" not in wait_until(settled, f"{words} to be stored")

    def outcome_of(self, process):
        """It may wait long behind a slow sweep, but only while the jobs up to its own move on."""
        left = None
        while True:
            try:
                return process.wait(60)
            except subprocess.TimeoutExpired:
                jobs = self.insist(None, "status")["jobs"]
            ids = {job["id"] for job in jobs}
            if left is not None and left <= ids:
                process.kill()
                raise AssertionError(f"{process.args} is stuck among {jobs}")
            left = ids if left is None else left & ids
            self.counts["waits of a minute"] += 1
            oldest = min(jobs, key=lambda job: job["id"], default=None)
            print(f"{process.args} has waited for a minute, and the oldest job is {oldest}")

    def await_end(self, user, job):
        # 125 is the status both of a lost job and of a daemon that is away.
        while self.outcome_of(self.spawn(user, "wait", job)) == 125:
            if self.insist(user, "show", job).get("state") not in ("queued", "running"):
                return
