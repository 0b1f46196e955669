"""Records the real rocprofiler-sdk's callbacks anew, for the tests that replay them."""

import gzip
import tempfile
from pathlib import Path

from harness.rig import Rig
from harness.sdk import HAS_SDK, RECORDED


def main() -> None:
    if not HAS_SDK:
        raise SystemExit("set ROCSPAN_TEST_ROCM to a ROCm that has rocprofiler-sdk")
    RECORDED.mkdir(exist_ok=True)
    for program in ("mixed", "scratch", "collectives"):
        log = RECORDED / f"{program}.log"
        log.unlink(missing_ok=True)
        rig = Rig("installed", log)
        with tempfile.NamedTemporaryFile() as recording:
            tool = str(rig.path("librecorder.so"))
            env = {"ROCP_TOOL_LIBRARIES": tool, "SDK_RECORDING": recording.name}
            rig.untraced(program, env=env).check_returncode()
            packed = gzip.compress(Path(recording.name).read_bytes(), mtime=0)
        (RECORDED / f"{program}.jsonl.gz").write_bytes(packed)


if __name__ == "__main__":
    main()
