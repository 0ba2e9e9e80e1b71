"""The limits on cores and memory, from made-up control groups and SLURM jobs."""

import os

import psutil
import pytest

from mcvopt import cgroups, resources
from mcvopt.errors import InputError
from mcvopt.search.config import load_config

MB = 2**20


@pytest.fixture
def limits(tmp_path, monkeypatch):
    """Cores and bytes on a machine of 64 cores, given its cgroup files and its environment."""
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    for variable in [name for name in os.environ if name.startswith(("SLURM_", "OMP_"))]:
        monkeypatch.delenv(variable)

    def under(files, **environment):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return resources.n_threads.__wrapped__(), resources.memory_limit()

    return under


def test_without_limits_the_whole_machine_is_used(limits):
    assert limits({}) == (64, psutil.virtual_memory().total)


def test_a_limit_on_any_group_above_applies(limits):
    files = {
        "self": "0::/job/step",
        "job/step/cpu.max": "max 100000",
        "job/step/memory.max": "max",
        "job/cpu.max": "250000 100000",
        "job/memory.max": 300 * MB,
        "other/memory.max": MB,
    }
    assert limits(files) == (3, 300 * MB)


def test_a_version_1_container_sees_its_own_group_at_the_top(limits):
    files = {
        "self": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/",
        "cpu/cpu.cfs_quota_us": 200000,
        "cpu/cpu.cfs_period_us": 100000,
        "cpu/docker/cpu.cfs_quota_us": -1,
        "cpu/docker/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": 200 * MB,
    }
    assert limits(files) == (2, 200 * MB)


def test_slurm_gives_memory_by_core_or_by_node_where_zero_means_all(limits):
    by_core = {"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "8", "SLURM_MEM_PER_CPU": "100"}
    assert limits({}, **by_core, SLURM_MEM_PER_NODE="0") == (4, 400 * MB)
    assert limits({}, SLURM_MEM_PER_NODE="250") == (4, 250 * MB)


@pytest.mark.parametrize(("text", "size"), [("500M", 500), ("1.5gb", 1536), ("2 TiB", 2**21)])
def test_the_setting_replaces_the_limits(text, size):
    assert resources.memory_limit(load_config(memory=text).memory) == size * MB


@pytest.mark.parametrize("text", ["16", "0G", "-1G", "lots", "9" * 400 + "G", 16])
def test_a_size_needs_a_positive_number_and_a_unit(text):
    with pytest.raises(InputError, match="memory"):
        load_config(memory=text)
