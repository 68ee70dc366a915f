import re
from pathlib import Path

import yaml

SKILL = Path(__file__).parents[2] / "skills/gpu-lease/SKILL.md"


def test_the_front_matter_is_in_the_agent_skills_format():
    front = yaml.safe_load(SKILL.read_text().split("---\n")[1])
    assert front["name"] == SKILL.parent.name
    assert 0 < len(front["description"]) <= 1024


def test_every_example_runs(server, sandbox):
    (sandbox.folder / "python").symlink_to("/usr/bin/python3")
    for name in ("train.py", "eval.py"):
        (sandbox.folder / name).write_text("import os; print('has', os.environ['GPU_LEASE_COUNT'])")
    path = {"PATH": f"{sandbox.folder}:{sandbox.environment['PATH']}"}
    examples = re.findall(r"```sh\n(.*?)```", SKILL.read_text(), re.S)
    assert examples
    for example in examples:
        result = server.call_program("bash", "-ec", example, env=path)
        assert result.returncode == 0, result.stderr
        assert re.search(r"^has [12]$", result.stdout, re.M)
