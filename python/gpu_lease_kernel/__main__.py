"""Run as a folder, so that it needs no installing in the user's environment."""

import os
import shlex
import sys

sys.path[0] = os.path.dirname(sys.path[0])
sys.dont_write_bytecode = True

from gpu_lease_kernel import install, keeper  # noqa: E402

del sys.path[0]

if sys.argv[1] == "install":
    sys.exit(install.main(sys.argv[2:]))
# The rest is for ipykernel. Editors add words of their own, and VS Code rewrites those of `-f`.
flags = shlex.split(sys.argv[1].removeprefix("--lease="))
sys.argv = ["ipykernel_launcher", *sys.argv[2:]]
sys.exit(keeper.main(flags))
