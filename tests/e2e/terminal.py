"""An interactive bash on a real pseudo-terminal."""

import fcntl
import os
import select
import struct
import termios

from harness import wait_until

PROMPT = "ready> "
BASH = ("bash", "--norc", "-i")


def screen_of(server, *arguments, columns=80, **options):
    """The lines that one command prints on a terminal."""
    command = ("sh", "-c", '"$@"; echo "end of screen"', "sh", "gpuq", *arguments)
    terminal = Terminal(server, command, columns, {"NO_COLOR": "1"}, **options)
    try:
        return terminal.expect("end of screen").splitlines()[:-1]
    finally:
        terminal.hang_up()


class Terminal:
    def __init__(self, server, command=BASH, columns=120, env=None, **options):
        self.master, slave = os.openpty()
        self.resize(24, columns)
        self.seen = ""
        self.process = server.spawn_program(
            *command,
            env={"PS1": PROMPT, "HISTFILE": "/dev/null"} | (env or {}),
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **options,
        )
        os.close(slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Waits for the text, and returns all that came since the last expected one."""

        def arrived():
            while text not in self.seen and select.select([self.master], [], [], 0)[0]:
                self.seen += os.read(self.master, 4096).decode()
            return text in self.seen

        try:
            wait_until(arrived)
        except (AssertionError, OSError) as error:
            raise AssertionError(f"expected {text!r}, and saw {self.seen!r}") from error
        before, _, self.seen = self.seen.partition(text)
        return before + text

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
        self.master = None
