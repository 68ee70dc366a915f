"""MIG slices, AMD's cards, and cards that report no memory size."""

import os
import shutil
import stat
import tarfile
from pathlib import Path

import pytest
from conftest import SHORT_GRACE
from harness import UNUSED_MAJOR, open_result

RECORDED = Path(
    os.environ.get("AMD_TOPOLOGIES", Path(__file__).parents[3] / "shared/amd-topologies.tar.gz")
)
PROFILES = ["1g.10gb", "1g.10gb", "3g.40gb"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def make_node(path, major, minor):
    path.parent.mkdir(parents=True, exist_ok=True)
    os.mknod(path, stat.S_IFCHR, os.makedev(major, minor))
    os.chmod(path, 0o666)
    return path


def split_first_card(server):
    """Returns the two capability nodes of each slice."""
    root, minor = server.machine.path.parent, server.machine.gpus[0]["minor"]
    slices, lines, nodes = [], ["config 1"], []
    for number, profile in enumerate(PROFILES, 1):
        size = {"1": 9984, "3": 40448}[profile[0]]
        uuid = f"MIG-{number:08x}-0000-4000-8000-000000000000"
        slices.append(
            {"uuid": uuid, "profile": profile, "gpu_instance": number, "memory_mib": size}
        )
        minors = (10 * number, 10 * number + 1)
        lines += [
            f"gpu{minor}/gi{number}/access {minors[0]}",
            f"gpu{minor}/gi{number}/ci0/access {minors[1]}",
        ]
        nodes += [
            make_node(root / f"dev/nvidia-caps/nvidia-cap{n}", UNUSED_MAJOR + 1, n) for n in minors
        ]
    write(
        root / "proc/devices", f"Character devices:\n195 nvidia\n {UNUSED_MAJOR + 1} nvidia-caps\n"
    )
    write(root / "proc/driver/nvidia-caps/mig-minors", "\n".join(lines))
    server.machine.extras["root"] = str(root)
    server.machine.change(0, mig=slices)
    assert [gpu["mig"] for gpu in server.status()["gpus"]] == [*PROFILES, None]
    return nodes


@pytest.mark.parametrize("mode, refusal", [("fence", "fenced"), ("lock", "locked")])
def test_a_slice_is_leased_with_its_own_capabilities(make_server, bob, mode, refusal):
    server = make_server(
        root=True, minors=[1, 0], config=f'{SHORT_GRACE}[enforce]\nmode = "{mode}"\n'
    )
    capabilities = split_first_card(server)
    cards = [gpu["node"] for gpu in server.machine.gpus]
    server.hold("--mig", "1g.10gb", user=bob)
    tried = server.call("run", "--mig", "1g.10gb", "cat", *cards, *capabilities).stderr
    assert open_result(tried) == [
        "open",
        refusal,
        refusal,
        refusal,
        "open",
        "open",
        refusal,
        refusal,
    ]
    mask = server.output(
        "run", "--mig", "3G.40GB", "gpuq", "run", "printenv", "CUDA_VISIBLE_DEVICES"
    )
    assert mask == "MIG-00000003-0000-4000-8000-000000000000\n"
    whole = server.call("run", "cat", *cards, capabilities[4]).stderr
    assert open_result(whole) == [refusal, "open", refusal]
    assert server.call("doctor", "--hardware").stdout.count("shows its job exactly") == 3


def test_requests_that_slices_cannot_meet_are_refused(make_server):
    server = make_server(root=True)
    assert "no MIG slices" in server.call("run", "--mig", "1g.10gb", "true").stderr
    split_first_card(server)
    for flags, words in [
        (["--mig", "2g.20gb"], "has 1g.10gb, 3g.40gb"),
        (["--mig", "1g.10gb", "--count", 2], "one MIG slice"),
        (["--count", 2], "has 1 GPU"),
        (["--ids", 0], "split into 3 parts"),
    ]:
        refused = server.call("run", *flags, "true")
        assert refused.returncode == 2 and words in refused.stderr
    assert server.output("run", "--ids", "MIG-00000002", "gpuq", "ids", "--as=index") == "0\n"
    server.output("admin", "drain", 0, user=None)
    assert server.gpu_states() == ["drained"] * 3 + ["free"]
    server.machine.change(0, mig=[server.machine.gpus[0]["mig"][0] | {"uuid": "MIG-new"}])
    assert server.gpu_states() == ["drained", "free"]


def test_a_card_with_no_memory_size_is_leased_but_not_shared(plain_server):
    for index in (0, 1):
        plain_server.machine.change(index, memory_mib=0, name="NVIDIA GB10")
    assert plain_server.status()["gpus"][0]["memory_mib"] is None
    assert plain_server.output("run", "--memory", 100, "true") == ""
    assert plain_server.call("run", "--share", "--memory", 1, "true").returncode == 2


@pytest.fixture
def start_amd(make_server, request, sandbox):
    """Starts a daemon on a KFD tree that `fill` writes, and returns it with the tree's root."""

    def start(fill, **options):
        server = make_server(start=False, **options)
        root = server.machine.path.parent / "amd"
        fill(root, root / "sys/class/kfd/kfd/topology/nodes")
        command = server.daemon_command()
        server.daemon_command = lambda: [*command[:-1], root]
        server.start()
        request.addfinalizer(server.close)
        return server, root

    return start


def three_cards(root, nodes):
    write(nodes / "0/properties", "simd_count 0\n")
    for number, (bus, render) in enumerate([(0x63, 129), (0x03, 128), (0x43, 130)], 1):
        facts = f"simd_count 416\nunique_id {number}\nlocation_id {bus << 8}\n"
        facts += f"drm_render_minor {render}\n"
        write(nodes / f"{number}/properties", facts)
        write(nodes / f"{number}/gpu_id", f"{number}00\n")
        write(
            root / f"sys/bus/pci/devices/0000:{bus:02x}:00.0/mem_info_vram_total", f"{64 << 30}\n"
        )
        if os.geteuid() == 0:
            make_node(root / f"dev/dri/renderD{render}", UNUSED_MAJOR, render)


MASKS = (
    "echo $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES"
    " ${CUDA_VISIBLE_DEVICES-unset} ${GPU_DEVICE_ORDINAL-unset}"
)


def test_amd_cards_get_rocms_masks_and_show_outside_use(start_amd, sandbox):
    server, root = start_amd(three_cards)
    inherited = {"CUDA_VISIBLE_DEVICES": "1", "GPU_DEVICE_ORDINAL": "1"}
    assert (
        server.output("run", "--ids", "2,1", "sh", "-c", MASKS, env=inherited)
        == "2,1 0,1 unset unset\n"
    )
    pid = sandbox.spawn(["sleep", "600"]).pid
    write(root / f"sys/class/kfd/kfd/proc/{pid}/vram_100", "0\n")
    write(root / f"sys/class/kfd/kfd/proc/{pid}/vram_200", f"{1 << 30}\n")
    assert server.gpu_states() == ["free", "outside", "free"]
    assert server.status()["gpus"][1]["memory_mib"] == 65536


def test_a_job_chooses_among_rocms_masks(start_amd):
    server, _ = start_amd(three_cards)
    line = "echo ${ROCR_VISIBLE_DEVICES--} ${HIP_VISIBLE_DEVICES--} ${CUDA_VISIBLE_DEVICES--}"
    stale = {f"{name}_VISIBLE_DEVICES": "0" for name in ("ROCR", "HIP", "CUDA")}
    for choice, masks in (("both", "2,1 0,1 -\n"), ("rocr", "2,1 - -\n"), ("hip", "- 2,1 -\n")):
        chosen = stale | {"GPU_LEASE_ROCM_MASK": choice}
        assert server.output("run", "--ids", "2,1", "sh", "-c", line, env=chosen) == masks
        flags = ["--ids", "2,1", "--env", f"GPU_LEASE_ROCM_MASK={choice}"]
        assert server.result_of(line, *flags, env=stale | {"GPU_LEASE_ROCM_MASK": "hip"}) == masks
    for refused in (
        server.call("submit", "--env", "GPU_LEASE_ROCM_MASK=cuda", "true"),
        server.call("run", "true", env={"GPU_LEASE_ROCM_MASK": "cuda"}),
    ):
        assert refused.returncode == 2 and "use both, rocr or hip" in refused.stderr


def test_amd_render_nodes_are_fenced_and_never_locked(start_amd):
    server, root = start_amd(three_cards, root=True, config='[enforce]\nmode = "lock"\n')
    nodes = [root / f"dev/dri/renderD{minor}" for minor in (129, 128, 130)]
    assert open_result(server.call("run", "--ids", 1, "cat", *nodes).stderr) == [
        "fenced",
        "open",
        "fenced",
    ]
    assert server.output("run", "--ids", "2,1", "sh", "-c", MASKS) == "1,0 0,1 unset unset\n"
    assert "ROCm fails on every card" in server.output("doctor")


@pytest.mark.skipif(
    not RECORDED.exists(), reason="needs the recorded KFD trees; set AMD_TOPOLOGIES"
)
@pytest.mark.parametrize(
    "tree, count, first",
    [
        ("topo-mi210-xgmi-pcie", 8, ("GPU-1901ead3a2ecd4a6", "0000:63:00.0", "AMD gfx90a", None)),
        (
            "topo-mi300-cpx/topology",
            63,
            ("GPU-e3aa140f9a5f9e31-0000-05-00-0", "0000:05:00.0", "AMD gfx942", None),
        ),
        (
            "topology-parsing/topology",
            2,
            ("GPU-c34ec50444dd0a6c", "0000:19:00.0", "AMD GPU", 16368),
        ),
    ],
)
def test_recorded_amd_machines(start_amd, sandbox, tree, count, first):
    def unpack(root, nodes):
        with tarfile.open(RECORDED) as archive:
            wanted = [
                one for one in archive if f"/{tree}/" in one.name and "/caches" not in one.name
            ]
            archive.extractall(sandbox.folder / "recorded", wanted)
        shutil.copytree(sandbox.folder / "recorded/testdata" / tree / "nodes", nodes)

    server, _ = start_amd(unpack)
    gpus = server.status()["gpus"]
    assert len({gpu["uuid"] for gpu in gpus}) == len({gpu["path"] for gpu in gpus}) == count
    assert tuple(gpus[0][key] for key in ("uuid", "pci", "name", "memory_mib")) == first
    assert gpus[0]["path"].endswith("/dev/dri/renderD128")
    assert (
        server.output("run", "--ids", count - 1, "sh", "-c", MASKS)
        == f"{count - 1} 0 unset unset\n"
    )
    if "xgmi" in tree:
        server.hold("--ids", 1)
        assert server.output("run", "--count", 4, "gpuq", "ids", "--as=index") == "4,5,6,7\n"
