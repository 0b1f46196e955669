"""A real Kubernetes API server on loopback, with no nodes."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.command import TIMEOUT_S
from harness.places import installed
from harness.ports import free_ports
from harness.waiting import wait_until

TOKEN = "for-this-test-only"


@dataclass(frozen=True)
class Cluster:
    folder: Path
    port: int

    def kubectl(self, *words: object, text: str = "") -> subprocess.CompletedProcess[str]:
        command = [installed("kubernetes/bin/kubectl"), f"--server=https://127.0.0.1:{self.port}"]
        command += [f"--token={TOKEN}", f"--certificate-authority={self.folder}/apiserver.crt"]
        return subprocess.run(
            [str(word) for word in [*command, *words]],
            env={"HOME": str(self.folder)},
            input=text,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )


@contextmanager
def cluster(folder: Path) -> Iterator[Cluster]:
    folder.mkdir()
    client, peer, port = free_ports(3)
    key, store = folder / "key.pem", f"http://127.0.0.1:{client}"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], capture_output=True, check=True)
    (folder / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
    programs = {
        "etcd": f"""--listen-client-urls={store} --advertise-client-urls={store}
            --listen-peer-urls=http://127.0.0.1:{peer} --unsafe-no-fsync""",
        "kube-apiserver": f"""--etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port}
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=.
            --token-auth-file=tokens.csv --service-account-issuer=test
            --service-account-key-file=key.pem --service-account-signing-key-file=key.pem
            --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount
            --feature-gates=MutatingAdmissionPolicy=true
            --runtime-config=admissionregistration.k8s.io/v1beta1=true""",
    }
    with ExitStack() as stack:
        log, started = stack.enter_context((folder / "log").open("w")), []
        for name, flags in programs.items():
            command = [str(installed(f"kubernetes/bin/{name}")), *flags.split()]
            process = subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
            started.append(process)
        running = Cluster(folder, port)

        def is_ready() -> bool:
            assert all(it.poll() is None for it in started), (folder / "log").read_text()[-3000:]
            return running.kubectl("get", "--raw=/readyz").returncode == 0

        wait_until("the API server is ready", is_ready, TIMEOUT_S)
        yield running
