"""Follows a page of the manual as a reader would, in a shell on a terminal.

An `sh` block holds commands. A `console` block holds commands after `$ `, each followed by what it
prints, where a line of `...` stands for any lines. A block whose first comment is a file's name is
saved as that file. A test must say what a reader does with any other block.
"""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import wait_until
from terminal import Terminal

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.S | re.M)
FILE_NAME = re.compile(r"(?:#!.*\n)?# (\S+\.\w+)\n")
# These change nothing, so they are repeated until a job has got as far as the page shows.
LOOKING = ("gpuq status", "gpuq logs", "squeue", "cat ")
# The script is sourced, so that its variables last.
SHELL = 'while read -r script; do . "$script" </dev/null; status=$?; echo "<$status>done"; done'

VARYING = [
    (r"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun) (?=\d)", ""),
    (r"\b(\d\d? )?(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)( \d\d)? (?=\d\d:)", ""),
    (r"\btomorrow (?=\d)", ""),
    (r"\b\d+:\d\d(:\d\d)?\b", "CLOCK"),
    (r"(?<!--time )\b(\d+(\.\d+)?(ms|[dhms]))+\b", "DURATION"),
    (r", idle DURATION|; reading one has lately taken up to DURATION", ""),
    (r"is being stopped", "is cancelled"),  # A job may end before kill has its answer.
    (r"(email|slack): sent", "CHANNEL: sent"),  # They answer in any order.
    (r"[ \t]+", " "),
]


def stable(text):
    """The text without what differs from one run to the next."""
    for pattern, replacement in VARYING:
        text = re.sub(pattern, replacement, text)
    return [line.strip() for line in text.strip().splitlines()]


def is_as_shown(printed, shown):
    parts = ["(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in stable(shown)]
    return re.fullmatch("".join(parts), "".join(line + "\n" for line in stable(printed)))


def commands_in(script):
    """Splits a script into whole commands, so that the status of each is seen."""
    command = ""
    for line in script.splitlines(keepends=True):
        command += line
        parsed = subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True)
        if not line.endswith("\\\n") and not parsed.stderr:
            yield command.strip()
            command = ""
    assert not command, f"unfinished: {command}"


@dataclass
class Step:
    kind: str  # "command", or the language of a block.
    text: str
    shown: str | None = None


def steps_in(text):
    for language, block in BLOCK.findall(text):
        if language == "sh":
            yield from (Step("command", command) for command in commands_in(block))
        elif language == "console":
            assert block.startswith("$ "), block
            for entry in re.split(r"^\$ ", block, flags=re.M)[1:]:
                command, _, shown = entry.partition("\n")
                yield Step("command", command, shown)
        else:
            yield Step(language, block)


def sections_of(page):
    """The text under each heading; the opening is under ''."""
    parts = re.split(r"^## (.*)\n", (DOCS / page).read_text(), flags=re.M)
    return dict(zip(["", *parts[1::2]], parts[::2]))


class Reader:
    """Takes the steps of a text in order. A test can stop after any of them, to look or to act."""

    def __init__(self, server, text, not_run, moved=None, names=None, env=None, **options):
        """`moved` maps the page's paths and names to the test's, and `names` maps output back."""
        self.folder = server.sandbox.folder
        self.steps = list(steps_in(text))
        self.not_run = not_run
        self.moved = moved or {}
        self.names = names or {}
        self.handlers = {}
        path = f"{self.folder}/bin:{server.sandbox.environment['PATH']}"
        env = {"PATH": path, "TERM": "dumb", "TZ": "UTC"} | (env or {})
        self.terminal = Terminal(server, ("bash", "-c", SHELL), 200, env, **options)
        self.status = 0

    def in_sandbox(self, text):
        for theirs, ours in self.moved.items():
            text = text.replace(theirs, str(ours))
        outside = text.replace(str(self.folder), "")
        assert not re.search(r"(?<!\w)/(etc|var|run|root|usr)/|://(?!127\.0\.0\.1)", outside), text
        return text

    def execute(self, command, meanwhile=None):
        """Returns what the command printed. `meanwhile` is called after its first line."""
        script = self.folder / "typed.sh"
        script.write_text(f"(exit {self.status})\n{command}\n")
        self.terminal.type(f"{script}\n")
        self.terminal.expect(f"{script}\r\n")
        printed = ""
        if meanwhile:
            printed = self.terminal.expect("\n")
            meanwhile()
        printed, _, status = (printed + self.terminal.expect(">done\r\n")).rpartition("<")
        self.status = int(status.partition(">")[0])
        for real, name in self.names.items():
            printed = printed.replace(str(real), name)
        return printed.replace("\r", "")

    def take(self, step, status=0, meanwhile=None):
        if step.kind != "command":
            if name := FILE_NAME.match(step.text):
                return (self.folder / name[1]).write_text(step.text)
            return self.handlers[step.kind](self.in_sandbox(step.text))
        if "\n" not in step.text and step.text.startswith(tuple(self.not_run)):
            return None
        printed = None

        def is_right():
            nonlocal printed
            printed = self.execute(self.in_sandbox(step.text), meanwhile)
            return self.status == status and (
                step.shown is None or is_as_shown(printed, step.shown)
            )

        try:
            assert wait_until(is_right) if step.text.startswith(LOOKING) else is_right()
        except AssertionError as error:
            told = f"$ {step.text}\n{printed}\nwith status {self.status}, but the page has\n"
            raise AssertionError(f"{told}{step.shown}\nwith status {status}") from error
        return printed

    def read_to(self, words, **expected):
        """Takes steps up to the first that has these words, and returns what that one printed."""
        while words not in (step := self.steps.pop(0)).text:
            self.take(step)
        return self.take(step, **expected)

    def finish(self):
        while self.steps:
            self.take(self.steps.pop(0))
