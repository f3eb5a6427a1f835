"""Debian's Podman, serving Docker's API from namespaces and folders of the test's own."""

import io
import os
import re
import subprocess
import sys
import tarfile
import uuid
from pathlib import Path

from tests.support.engine import Engine, busybox_archive
from tests.support.swarm import KEY, ROOT, Swarm, agent, wait_for
from tests.support.swarm_state import remains

SOCKET = Path("/run/podman.sock")


def test_doctor_gives_the_true_reason_for_refusing_podman(tmp_path):
    assert owner_after_upload(tmp_path / "docker") == "1234"
    apart = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    blank = " && ".join(
        f"mkdir -p {path} && mount -t tmpfs none {path}"
        for path in ("/run", "/var/lib/containers", "/dev/shm")
    )
    script = f'{blank} && ip link set lo up && "$@"; exit'
    scenario = [sys.executable, "-m", "tests.slow.test_podman", tmp_path]
    subprocess.run(
        [*apart, "sh", "-c", script, "sh", *scenario],
        cwd=ROOT,
        check=True,
        env={**os.environ, "DOCKER_HOST": f"unix://{SOCKET}"},
    )


def owner_after_upload(base):
    """Gives a volume inside a volume to uid 1234 before the start, as `up` does with the journal's."""
    upload, folder = io.BytesIO(), tarfile.TarInfo("inner")
    folder.type, folder.mode, folder.uid = tarfile.DIRTYPE, 0o700, 1234
    with tarfile.open(fileobj=upload, mode="w") as tar:
        tar.addfile(folder)
    # By default Podman raises these limits, which not every test machine allows.
    limits = [{"Name": name, "Soft": 1000, "Hard": 1000} for name in ("nproc", "nofile")]
    mounts = [{"Type": "volume", "Target": target} for target in ("/outer", "/outer/inner")]
    with Engine() as engine:
        image = f"probe-{uuid.uuid4().hex[:10]}:latest"
        body = {
            "Image": engine.import_image(image, busybox_archive(base)),
            "Cmd": ["/bin/busybox", "stat", "-c", "%u", "/outer/inner"],
            "Tty": True,
            "HostConfig": {"Mounts": mounts, "Ulimits": limits, "NetworkMode": "none"},
        }
        path = "/containers/" + engine.call("POST", "/containers/create", body).json()["Id"]
        engine.call("PUT", f"{path}/archive", content=upload.getvalue(), path="/outer")
        engine.call("POST", f"{path}/start")
        engine.call("POST", f"{path}/wait")
        printed = engine.call("GET", f"{path}/logs", stdout=1).text
        engine.call("DELETE", path, force=1, v=1)
    return re.search(r"\d+", printed)[0]


def main(base):
    settings = base / "containers.conf"
    settings.write_text('[engine]\nruntime = "runc"\n[network]\nnetwork_backend = "netavark"\n')
    serve = ["podman", "system", "service", "--time=0", f"unix://{SOCKET}"]
    subprocess.Popen(serve, env={**os.environ, "CONTAINERS_CONF": str(settings)})
    wait_for(SOCKET.exists, what="Podman")
    assert owner_after_upload(base) == "0", "the reason for refusing Podman has gone"
    swarm = Swarm(base, "docker", {"OPENAI_API_KEY": KEY}).write({"solo": agent("solo")})
    for done in (swarm.ctl("doctor", status=1), swarm.ctl("up", status=1)):
        said = done.stdout + done.stderr
        assert (
            "is Podman" in said and "owners that an upload gives" in said and "--runtime process" in said
        ), said
    assert not remains(swarm, stored=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
