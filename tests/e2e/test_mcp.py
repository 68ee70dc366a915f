import json
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import until_file

CLIENT = Path(__file__).parents[1] / "mcp/client.js"
CURRENT = "2026-07-28"


class Agent:
    def __init__(self, server, *flags, revision="handshake"):
        node = shutil.which("node")
        if not node or not (CLIENT.parent / "node_modules/@modelcontextprotocol/client").exists():
            pytest.skip("needs the MCP SDK: npm ci --prefix tests/mcp")
        command = [node, CLIENT, revision, "gpu-lease", "mcp", *flags]
        self.process = server.spawn_program(*command, stdin=subprocess.PIPE)

    def send(self, tool=None, **arguments):
        print(json.dumps({"name": tool, "arguments": arguments}), file=self.process.stdin)
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, tool=None, **arguments):
        self.send(tool, **arguments)
        return self.receive()

    def text(self, tool, **arguments):
        result = self.ask(tool, **arguments)
        assert not result["isError"], result
        return result["content"][0]["text"]

    def value(self, tool, **arguments):
        return json.loads(self.text(tool, **arguments))


@pytest.fixture
def ordinary_user():
    """Whoever runs the tests, as another user may not be able to reach the SDK."""
    return None


@pytest.fixture
def server(make_server):
    return make_server(gpus=1, config="[cgroups]\nenabled = false\n")


@pytest.mark.parametrize("revision", ["handshake", CURRENT])
def test_submit_exists_only_when_it_is_allowed(server, revision):
    agent = Agent(server, revision=revision)
    names = [tool["name"] for tool in agent.ask()["tools"]]
    assert names == ["status", "why", "logs", "wait", "history", "kill"]
    assert "--allow-submit" in agent.ask("submit", command="true")["refused"]
    assert server.status()["jobs"] == []


@pytest.mark.parametrize("revision", ["handshake", CURRENT])
def test_an_agent_submits_waits_and_reads_the_logs(server, revision):
    agent = Agent(server, "--allow-submit", revision=revision)
    job = agent.value("submit", command="echo out; echo err >&2; exit 4", name="--hold")["id"]
    ended = agent.value("wait", id=job)
    assert (ended["state"], ended["exit_code"], ended["name"]) == ("failed", 4, "--hold")
    assert agent.text("logs", id=job) == "out\n"
    assert agent.text("logs", id=job, stderr=True, bytes=2) == "r\n"


def test_a_kill_that_could_not_be_stored_says_so(server):
    job = server.submit_line("true", "--begin", "+1h")
    server.fill_disk()
    killed = Agent(server).value("kill", id=job)
    assert killed["state"] == "cancelled"
    assert "a restart could undo it" in killed["warnings"][0]


def test_status_why_and_kill_answer_while_a_wait_is_under_way(server):
    holder = server.submit_line(until_file("release"))
    waiter = server.submit_line("true")
    server.await_job(holder, state="running")
    agent = Agent(server)
    assert agent.value("wait", id=waiter, timeout_s=0.05)["state"] == "queued"
    agent.send("wait", id=holder)
    assert agent.value("status")["gpus"][0]["jobs"] == [holder]
    assert f"job {holder}" in agent.value("why", id=waiter)["reason"]
    assert agent.value("kill", id=waiter)["state"] == "cancelled"
    server.sandbox.touch("release")
    assert json.loads(agent.receive()["content"][0]["text"])["state"] == "succeeded"


@pytest.mark.parametrize(
    "arguments, words",
    [({}, "missing"), ({"id": "1"}, "integer"), ({"id": 99}, "99"), ({"id": 1, "x": 1}, "'x'")],
)
def test_a_bad_call_is_an_error_that_says_why(server, arguments, words):
    result = Agent(server).ask("why", **arguments)
    assert result["isError"]
    assert words in result["content"][0]["text"]


def test_a_line_that_is_not_json_is_refused_and_the_next_answered(server):
    lines = 'nonsense\n{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
    first, second = map(json.loads, server.output("mcp", input=lines).splitlines())
    assert (first["error"]["code"], second["result"]) == (-32700, {})


def test_each_request_is_answered_in_its_own_revision(server):
    def ask(method, params=None, **meta):
        meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {"_meta": meta}}
        return json.loads(server.output("mcp", input=json.dumps(request) + "\n"))

    current = {"protocolVersion": CURRENT, "clientCapabilities": {}}
    found = ask("server/discover", **current)["result"]
    assert found["supportedVersions"][:2] == [CURRENT, "2025-11-25"]
    assert found["capabilities"] == {"tools": {}}
    assert found["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "gpu-lease"
    for result in (found, ask("tools/list", **current)["result"]):
        assert (result["resultType"], result["ttlMs"], result["cacheScope"]) == (
            "complete",
            0,
            "private",
        )
    assert ask("tools/list")["result"].keys() == {"tools"}

    refused = ask("tools/list", **current | {"protocolVersion": "2099-01-01"})["error"]
    assert refused["code"] == -32022
    assert refused["data"] == {"requested": "2099-01-01", "supported": found["supportedVersions"]}
    for meta in ({}, {"protocolVersion": CURRENT}, current | {"protocolVersion": 7}):
        assert ask("server/discover", **meta)["error"]["code"] == -32602
    for wanted, given in (("2024-11-05", "2024-11-05"), (CURRENT, "2025-11-25")):
        assert ask("initialize", {"protocolVersion": wanted})["result"]["protocolVersion"] == given


def test_an_agent_chains_jobs_sees_why_they_failed_and_kills_its_own_alone(server):
    theirs = server.submit("--hold", "--agent", "other", "true")
    agent = Agent(server, "--allow-submit", "--agent", "one")
    first = agent.value("submit", command=f"{until_file('release')}; echo why >&2; false")["id"]
    after = agent.value("submit", command="true", after=[first], after_any=[])["id"]
    anyhow = agent.value("submit", command="sleep 600", after_any=[first])["id"]
    assert agent.ask("submit", command="true", after=["1"])["isError"]
    server.sandbox.touch("release")
    assert agent.value("wait", id=first)["stderr_tail"] == ["why"]
    assert agent.text("logs", id=first).endswith("stderr:\nwhy\n")
    assert agent.value("wait", id=after)["state"] == "cancelled"

    assert "leave it alone" in agent.ask("kill", id=theirs)["content"][0]["text"]
    agent.value("kill", id=anyhow)
    assert agent.value("wait", id=anyhow)["reason"].endswith("through the agent 'one'")
    server.output("kill", theirs)
    assert {job["id"] for job in agent.value("history")["jobs"]} == {first, after, anyhow}
    assert [job["id"] for job in agent.value("history", state="failed")["jobs"]] == [first]
