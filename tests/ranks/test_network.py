"""A job across two network namespaces, which only a pair of virtual cables joins."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from embed_support import embedded, random_pairs, write_edges
from ranks_support import shards_of

# Reserved for documentation. The namespaces have no other route.
NETWORK = "192.0.2.0/24"
HOSTS = ("192.0.2.1", "192.0.2.2")

# What mpirun calls in place of ssh, with a host and a command.
AGENT = """#!/bin/sh
host=$1
shift
exec ip netns exec "{prefix}$host" unshare --uts sh -c "hostname far && $*"
"""


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def prefix():
    """Each host's namespace is named by this and its address."""
    if not shutil.which("ip"):
        pytest.skip("needs iproute2")
    prefix = f"nearhop-{os.getpid()}-"
    near, far = (prefix + host for host in HOSTS)
    made = []
    try:
        try:
            for name in (near, far):
                ip("netns", "add", name)
                made.append(name)
            ip("-n", near, "link", "add", "cable", "type", "veth", "peer", "cable", "netns", far)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make network namespaces here: {error.stderr.strip()}")
        for host in HOSTS:
            ip("-n", prefix + host, "address", "add", f"{host}/24", "dev", "cable")
            for link in ("lo", "cable"):
                ip("-n", prefix + host, "link", "set", link, "up")
        yield prefix
    finally:
        for name in made:
            ip("netns", "delete", name)


def test_a_job_spans_two_network_namespaces(mpirun, prefix, tmp_path):
    nodes, dim = 3000, 64
    edges = write_edges(tmp_path / "edges.csv", random_pairs(nodes, 30_000))
    flags = ("--method", "fastrp", "--dim", dim)
    ids, vectors, _ = embedded(mpirun.alone, edges, tmp_path / "alone.npz", *flags)

    agent = tmp_path / "agent"
    agent.write_text(AGENT.format(prefix=prefix))
    agent.chmod(0o755)
    env = {
        "OMPI_MCA_plm_rsh_agent": str(agent),
        "OMPI_MCA_btl": "self,tcp",
        "OMPI_MCA_btl_tcp_if_include": NETWORK,
        "OMPI_MCA_oob_tcp_if_include": NETWORK,
    }
    near = prefix + HOSTS[0]
    hosts = ",".join(f"{host}:2" for host in HOSTS)
    launcher = ("ip", "netns", "exec", near, "mpirun", "--allow-run-as-root", "--bind-to", "none")
    output = tmp_path / "ranks.npz"
    command = (mpirun.alone.path, "embed", edges, "-o", output, *flags)
    result = mpirun.launch(4, [*launcher, "--host", hosts, "-n", 4, *command], env=env).finish()
    assert result.returncode == 0, result.stderr

    found = {}
    for shard in shards_of(output):
        with np.load(shard) as file:
            found.update(zip(file["ids"].tolist(), file["vectors"], strict=True))
    assert len(found) == len(ids)
    np.testing.assert_allclose([found[name] for name in ids], vectors, atol=1e-4)
    # Rows have crossed the cable, and not only the launcher's talk.
    (cable,) = json.loads(ip("-n", near, "-json", "-stats", "link", "show", "cable"))
    assert cable["stats64"]["rx"]["bytes"] > nodes * dim * 4
