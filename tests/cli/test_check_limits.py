"""Input just within and over each documented limit, with capped memory and CPU time."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from tests.analysis.workflows.builders import SCHEDULE, SET, make_workflow
from tests.cli.run import COMMAND
from tests.deployments.build import make_resource as kubernetes_object
from tests.deployments.build import make_workload, write_compose, write_file, write_manifests

MIB = 1024**2
# macOS does not support RLIMIT_AS.
RESOURCE_LIMITS = {resource.RLIMIT_CPU: 60} | (
    {resource.RLIMIT_AS: 1024 * MIB} if sys.platform == "linux" else {}
)


def run_limited_check():
    def set_limits():
        for kind, limit in RESOURCE_LIMITS.items():
            resource.setrlimit(kind, (limit, limit))

    return subprocess.run(
        [COMMAND, "check", "."], capture_output=True, text=True, preexec_fn=set_limits
    )


def write_compose_with(suffix):
    write_file("compose.yaml", Path(write_compose()).read_text() + suffix)


def write_env_with(content):
    write_compose()
    write_file(".env", content)


def make_aliases(levels, width):
    return "x-0: &a0 [x]\n" + "".join(
        f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * width)}]\n" for n in range(1, levels)
    )


def make_doubling(template, times):
    return {"A0": "xx"} | {f"A{n + 1}": template.format(f"A{n}") * 2 for n in range(times)}


def write_file_chain(template, file, length, fan_out=1):
    for n in range(length):
        write_file(
            file.format(n), template.format(", ".join([f"../{file.format(n + 1)}"] * fan_out))
        )
    write_file(file.format(length), "{}")


def write_sparse_file(file, size):
    os.truncate(write_file(file, '{"nodes": ['), size)


def write_workflow_with(field):
    write_file("a.json", json.dumps(make_workflow(SCHEDULE, SET))[:-1] + f", {field}}}")


OVER_LIMIT = {
    "YAML size": (lambda: write_compose_with("#" * 16 * MIB), "larger than 16 MiB"),
    "YAML depth": (lambda: write_compose_with("x-a: " + "[" * 100_000), "nest"),
    "YAML depth by alias": (
        lambda: write_compose_with(make_aliases(900, 1)),
        "nested more than 100",
    ),
    "YAML values by alias": (
        lambda: write_compose_with(make_aliases(30, 9)),
        "more than 1,000,000 values",
    ),
    "env size": (lambda: write_env_with("A=1\n" * 300_000), "larger than 1 MiB"),
    "env expansion": (
        lambda: write_env_with("".join(f"{k}={v}\n" for k, v in make_doubling("${}", 60).items())),
        "more than 256 KiB",
    ),
    "include chain": (
        lambda: write_file_chain("include: [{}]", "{}/compose.yaml", 40),
        "more includes than",
    ),
    "include fan-out": (
        lambda: write_file_chain("include: [{}]", "{}/compose.yaml", 12, fan_out=9),
        "more includes than",
    ),
    "kustomize fan-out": (
        lambda: write_file_chain("resources: [{}]", "{}/kustomization.yaml", 12, fan_out=9),
        "more than 2,000 resources",
    ),
    "JSON size": (lambda: write_sparse_file("a.json", 512 * MIB + 1), "larger than 512 MiB"),
    "JSON depth": (
        lambda: write_workflow_with('"active": ' + "[" * 1_000_000),
        "nested far deeper",
    ),
    "JSON values": (
        lambda: write_workflow_with('"active": [' + "[[]]," * 8_000_000 + "1]"),
        "more than 10,000,000 values",
    ),
    "damaged workflows": (
        lambda: write_file(
            "a.json", json.dumps([{"nodes": 1, "connections": {}}] * 200_000, indent=1)
        ),
        "not read past 100 damaged",
    ),
}


def write_padded_workflow():
    write_workflow_with('"pinData": {}')
    with Path("a.json").open("ab") as file:
        file.writelines([b" " * MIB] * 511)


def write_many_references():
    keys = [f"K{n}" for n in range(5000)]
    env = [{"name": k, "valueFrom": {"configMapKeyRef": {"name": "all", "key": k}}} for k in keys]
    main = make_workload("main", env=env)
    write_manifests(main, kubernetes_object("ConfigMap", "all", data=dict.fromkeys(keys, "x")))


WITHIN_LIMIT = {
    "YAML size": lambda: write_compose_with("# comment\n" * (15 * MIB // 10)),
    "YAML depth": lambda: write_compose_with("x-a: " + "[" * 99 + "]" * 99),
    "YAML values": lambda: write_compose_with("x-a: [" + "a," * 990_000 + "]"),
    "env size": lambda: write_env_with("".join(f"A{n}=1\n" for n in range(100_000))),
    "Kubernetes expansion": lambda: write_manifests(
        make_workload("main", settings=make_doubling("$({})", 60))
    ),
    "Kubernetes references": write_many_references,
    "JSON size": write_padded_workflow,
    "JSON values": lambda: write_workflow_with('"active": [' + "[[]]," * 3_300_000 + "1]"),
}


@pytest.mark.parametrize("limit", OVER_LIMIT)
def test_beyond_a_limit_is_refused(limit):
    make, cause = OVER_LIMIT[limit]
    make()
    result = run_limited_check()
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize("limit", WITHIN_LIMIT)
def test_within_a_limit_is_checked(limit):
    WITHIN_LIMIT[limit]()
    result = run_limited_check()
    Path("a.json").unlink(missing_ok=True)  # pytest would keep it
    assert (result.returncode in (0, 1), result.stderr) == (True, "")
    assert " in 1 " in result.stdout
