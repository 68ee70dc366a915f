"""What `cmake --install` leaves, used from outside the checkout, and what the build downloads."""

import hashlib
import re
import subprocess
import tarfile

import pytest
from conftest import BUILT
from harness import PATIENCE, wait_until


@pytest.fixture
def prefix(sandbox):
    folder = sandbox.folder / "prefix"
    subprocess.run(
        ["cmake", "--install", BUILT.parent, "--prefix", folder], check=True, capture_output=True
    )
    sandbox.environment["PATH"] = f"{folder}/bin:/usr/bin:/bin"
    return folder


def test_the_installed_programs_run_a_job(prefix, sandbox):
    daemon = sandbox.spawn(["gpu-lease", "daemon", "d.sock", "--simulate", 2])
    wait_until(lambda: sandbox.has("d.sock"))
    sandbox.environment["GPU_LEASE_SOCKET"] = "d.sock"
    assert sandbox.call(["gpuq", "run", "--ids", 1, "gpuq", "ids", "--as=index"]).stdout == "1\n"
    job = sandbox.call(["gpuq", "submit", "-q", "true"]).stdout.strip()
    assert sandbox.call(["gpuq", "wait", job]).returncode == 0
    daemon.terminate()
    assert daemon.wait(PATIENCE) == 0
    unit = (prefix / "lib/systemd/system/gpu-lease.service").read_text()
    assert f"ExecStart={prefix}/bin/gpu-lease daemon\n" in unit


def test_the_man_pages_have_every_command_and_setting(prefix, sandbox):
    def page(name):
        shown = sandbox.call(["man", "--warnings", "-M", prefix / "share/man", name])
        assert (shown.returncode, shown.stderr) == (0, "")
        return shown.stdout

    assert all(words in page("gpuq") for words in ("admin drain", "--wait-timeout DURATION"))
    assert "broken_xids" in page("gpu-lease.toml")


def test_the_default_configuration_works_with_every_line_uncommented(make_server):
    text = (BUILT.parents[2] / "packaging/config.toml").read_text()
    server = make_server(config=re.sub(r"^#(?=\w)(?!url|server)", "", text, flags=re.M))
    assert server.output("run", "true") == ""


@pytest.mark.parametrize(
    "typed, completed",
    [
        ("gpuq subm", "submit"),
        ("gpuq admin dr", "drain"),
        ("gpuq release ", "1"),
        ("gpuq cancel --mi", "--mine"),
        ("gpu-lease run --gpus 2 --wait-t", "--wait-timeout"),
    ],
)
@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion(prefix, plain_server, open_terminal, shell, typed, completed):
    plain_server.submit("--hold", "true")
    plain_server.submit("--begin", "+1h", "true")
    terminal = open_terminal(plain_server)
    if shell == "bash":
        terminal.type(f". {prefix}/share/bash-completion/completions/gpuq; echo $((6 * 7))\n")
    else:
        terminal.type("zsh -f\n")
        terminal.expect("ready> ")
        terminal.type(
            f"fpath+=({prefix}/share/zsh/site-functions);"
            " autoload compinit; compinit -uD; echo $((6 * 7))\n"
        )
    terminal.expect("42\r")
    terminal.type(f"{typed}\t\x01echo RESULT $((6 * 7)) \n")
    terminal.expect(f"RESULT 42 {typed.rpartition(' ')[0]} {completed}")


def test_a_download_is_unpacked_only_if_its_checksum_is_right(tmp_path):
    published = tmp_path / "published.tar.gz"
    with tarfile.open(published, "w:gz") as archive:
        archive.add(__file__, "library/header.h")
    right = hashlib.sha256(published.read_bytes()).hexdigest()
    kept, header = tmp_path / "downloads/kept.tar.gz", tmp_path / "downloads/library/header.h"

    def download(source, checksum):
        (tmp_path / "script.cmake").write_text(
            f'include("{BUILT.parents[2]}/cmake/download.cmake")\n'
            f'download_and_unpack({kept.name} "{source.as_uri()}" {checksum})\n'
        )
        ran = subprocess.run(
            ["cmake", "-P", "script.cmake"], cwd=tmp_path, capture_output=True, text=True
        )
        return " ".join(ran.stderr.split()) if ran.returncode else None

    assert f"save it as {kept}" in download(tmp_path / "absent", right)
    assert "delete it and try again" in download(published, "0" * 64)
    assert not header.exists()
    kept.unlink()
    assert download(published, right) is None and header.exists()
    header.unlink()
    assert download(tmp_path / "absent", right) is None and header.exists()
