"""The command of a notebook's job. It lasts until the keeper closes its input.

A stop signals the job's command before its other processes, which gives the kernel time to tell the
notebook.
"""

import json
import os
import signal
import sys

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os.write(1, b"stop\n"))
    print("variables", json.dumps(dict(os.environ)), flush=True)
    sys.stdin.buffer.read()
