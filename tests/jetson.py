"""Runs the device's tests and a live agent on an emulated AGX Orin with JetPack 6's wheels.

python -m tests.jetson [--cores N] [--folder FOLDER] [pytest's arguments]
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.machines import MOTOR, RATE_HZ, Machine
from tests.processes import CPU_RUNTIME, AgentProcess

PROJECT = Path(__file__).parents[1]
# Those that depend on the processor or on compiled wheels. All of them would take hours.
DEVICE_TESTS = [
    "tests/jetson.py",
    "tests/agent/test_runtimes.py",
    "tests/agent/test_features.py",
    "tests/agent/test_lost_samples.py",
    "tests/agent/test_outbox.py",
    "tests/agent/test_updates.py::test_an_offline_device_gets_the_release_confirms_it_and_keeps_it",
    "tests/firmware_bridge/test_capture.py",
]
PRESENT_CORES = 12
QEMU = "qemu-aarch64-static"

_CORE = """processor\t: {}
BogoMIPS\t: 62.50
Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd42
CPU revision\t: 1

"""


def describe_cores(root, online):
    """Write what an AGX Orin's kernel says of its processor, with the first `online` cores on."""
    everything = f"0-{PRESENT_CORES - 1}"
    files = {"kernel_max": 255, "possible": everything, "present": everything}
    files["online"] = f"0-{online - 1}"
    for core in range(online):
        cluster = f"{core // 4 * 4}-{core // 4 * 4 + 3}"
        files |= {
            f"cpu{core}/topology/core_id": core % 4,
            f"cpu{core}/topology/physical_package_id": core // 4,
            f"cpu{core}/topology/core_siblings_list": cluster,
            f"cpu{core}/topology/thread_siblings_list": core,
            f"cpu{core}/cpufreq/cpuinfo_min_freq": 115_200,
            f"cpu{core}/cpufreq/cpuinfo_max_freq": 2_201_600,
        }
    files = {f"sys/devices/system/cpu/{name}": f"{value}\n" for name, value in files.items()}
    files["proc/cpuinfo"] = "".join(map(_CORE.format, range(online)))
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def install(prefix):
    """Python 3.10 and glibc from conda-forge, and gearwatch with the wheels that pip would pick."""
    if not (prefix / "bin/python3.10").exists():
        create = "micromamba create --quiet --yes --no-pyc --platform linux-aarch64 -c conda-forge"
        packages = ["python=3.10", "sysroot_linux-aarch64=2.34"]
        subprocess.run([*create.split(), "--prefix", prefix, *packages], check=True)
    fetch = (
        "uv pip install --quiet --system-certs --reinstall-package gearwatch "
        "--python-version 3.10 --python-platform aarch64-manylinux_2_34"
    )
    target = ["--python", sys.executable, "--target", prefix / "lib/python3.10/site-packages"]
    subprocess.run([sys.executable, "-m", *fetch.split(), *target, f"{PROJECT}[test]"], check=True)


def emulated_python(prefix, online):
    """A script that is also `sys.executable`, so that the tests' own agents are emulated too."""
    root, script = prefix / f"root-{online}", prefix / f"bin/python-{online}-cores"
    shutil.rmtree(root, ignore_errors=True)
    describe_cores(root, online)
    for name in ("lib", "lib64"):
        (root / name).symlink_to(prefix / "aarch64-conda-linux-gnu/sysroot/lib64")
    (root / "usr").mkdir()
    (root / "usr/lib64").symlink_to(prefix / "lib")  # for the wheels, which need libstdc++
    # QEMU looks under -L first for every path. The Cortex-A76 has the Orin's instruction set.
    command = [QEMU, "-cpu", "cortex-a76", "-L", root, "-0", script, prefix / "bin/python3.10"]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    return script


def test_a_live_agent_names_a_fault_and_stops_cleanly(broker, subscriber, tmp_path):
    np.save(tmp_path / "a.npy", Machine().samples(4, "outer_race").T)
    source = {"type": "replay", "file": "a.npy", "sample_rate_hz": RATE_HZ, "loop": True}
    with AgentProcess(tmp_path, broker.url, {"pump": MOTOR | {"source": source}}) as agent:
        subscriber.expect("/event", fault="outer_race")
        subscriber.expect("/capture")
        subscriber.expect("/status", online=True, runtime=CPU_RUNTIME)
        assert agent.stop() == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--cores", type=int, help="how many are online; default: 12, then 8")
    parser.add_argument("--folder", type=Path, default=Path.home() / ".cache/gearwatch-jetson")
    options, tests = parser.parse_known_args()
    if missing := [name for name in (QEMU, "micromamba") if not shutil.which(name)]:
        sys.exit(f"{' and '.join(missing)} not found; see docs/jetson.md")
    prefix, failed = options.folder.resolve(), False
    install(prefix)
    for online in [options.cores] if options.cores else [PRESENT_CORES, 8]:
        print(f"aarch64, with {online} of {PRESENT_CORES} cores online", flush=True)
        command = [emulated_python(prefix, online), "-m", "pytest", "-q", *(tests or DEVICE_TESTS)]
        environment = os.environ | {"GEARWATCH_TEST_PATIENCE_S": "600"}
        failed |= subprocess.run(command, cwd=PROJECT, env=environment).returncode != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
