"""The examples that deploy the agent, each before its own validator."""

import json
import re
import subprocess

import pytest

from harness import kubernetes, node, slurm
from harness.command import binary
from harness.node import PROBE_DIR, as_user
from harness.places import ROOT
from harness.rig import one_runtime
from harness.waiting import wait_until

EXAMPLES = ROOT / "examples"
UNIT = (EXAMPLES / "systemd/rocspan-agent.service").read_text()
CAPABILITIES = re.findall(r"CAP_(\w+)", UNIT)


@pytest.mark.slow
def test_the_api_server_takes_the_manifests_and_gives_gpu_pods_the_probe(tmp_path, rocspan):
    gpu = {"limits": {"amd.com/gpu": 1}}
    own = [{"name": "LD_PRELOAD", "value": "libjemalloc.so"}]
    containers = [{"name": "train", "image": "a", "resources": gpu, "env": own}]
    containers += [{"name": "sidecar", "image": "b"}]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}

    with kubernetes.cluster(tmp_path / "cluster") as cluster:

        def done(*words, text=""):
            answer = cluster.kubectl(*words, text=text)
            assert (answer.returncode, answer.stderr) == (0, "")
            return answer.stdout

        def admitted(namespace, containers):
            text = json.dumps({**pod, "spec": {"containers": containers}})
            create = ["create", "-n", namespace, "--dry-run=server", "-o=json", "-f=-"]
            return json.loads(done(*create, text=text))["spec"]

        for name in ("team", "other"):
            done("create", "namespace", name)
        done("label", "namespace", "team", "rocspan=enabled")
        done("apply", "--validate=strict", "-n", "rocspan", "-f", EXAMPLES / "kubernetes")
        wait_until("the policy is in force", lambda: "volumes" in admitted("team", containers))
        traced = admitted("team", containers)
        assert "volumes" not in admitted("other", containers)
        assert "volumes" not in admitted("team", containers[1:])
        agents = json.loads(done("get", "-n", "rocspan", "daemonset/rocspan-agent", "-o=json"))

    [agent] = agents["spec"]["template"]["spec"]["containers"]
    assert agent["securityContext"]["capabilities"]["add"] == CAPABILITIES
    assert rocspan(*agent["command"][1:], *agent["args"], "--help").stdout
    [folder] = (it.split("=")[1] for it in agent["args"] if it.startswith("--probe-dir"))
    train, sidecar = traced["containers"]
    paths = {volume["name"]: volume["hostPath"]["path"] for volume in traced["volumes"]}
    mounts = {it["mountPath"]: paths[it["name"]] for it in train["volumeMounts"] if it["readOnly"]}
    assert mounts == {folder: folder, "/etc/ld.so.preload": f"{folder}/ld.so.preload"}
    assert own[0] in train["env"] and len(train["env"]) == 2
    assert not sidecar.keys() & {"env", "volumeMounts"}


def test_systemd_takes_the_unit_and_the_drop_in(tmp_path, rocspan):
    unit = UNIT.replace("/usr/local/bin/rocspan", str(binary()))
    (tmp_path / "rocspan-agent.service").write_text(unit)
    (tmp_path / "job.service").write_text("[Service]\nExecStart=/bin/true\n")
    (tmp_path / "job.service.d").mkdir()
    drop_in = (EXAMPLES / "systemd/rocspan-probe.conf").read_text()
    (tmp_path / "job.service.d/rocspan-probe.conf").write_text(drop_in)
    verify = ["systemd-analyze", "verify", "./rocspan-agent.service", "./job.service"]
    done = subprocess.run(verify, cwd=tmp_path, capture_output=True, text=True)
    ours = [line for line in done.stderr.splitlines() if "rocspan" in line or "job.service" in line]
    assert (done.returncode, ours) == (0, [])
    assert rocspan(*re.search(r"ExecStart=\S+ (.*)", UNIT)[1].split(), "--help").stdout


@pytest.mark.slow
@one_runtime
def test_slurm_gets_its_tasks_to_an_agent_that_has_only_the_units_capabilities(live):
    bounded = [
        "setpriv",
        "--bounding-set=-all," + ",".join(f"+{it.lower()}" for it in CAPABILITIES),
    ]
    cluster = slurm.around(live.folder / "slurm", EXAMPLES / "slurm/task-prolog")
    jobs = 'ROCSPAN_AGENT=off srun "$@" && srun --ntasks 2 "$@"'
    words = ["sh", "-c", jobs, "-", "unshare", "--ipc", *as_user(1001), *live.program("training 1")]
    with node.running(live) as host, host.agent("--prometheus", 0, under=bounded) as agent:
        with host.job(words, cluster, {"ROCSPAN_PROBE_DIR": PROBE_DIR}, probe="") as job:
            host.finish(job)
        agent.until_it_says("left process", 2)
        assert agent.said.count("following process") == 2
        totals = ("rocm_kernel_duration_seconds_count", "job_id", "rank")
        expected = {("2", "0"): 9, ("2", "1"): 9}
        wait_until("they are counted", lambda: agent.totals(*totals) == expected)
