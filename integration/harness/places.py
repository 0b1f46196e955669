"""Where the checkout, the installed tools and the corpus are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "integration" / "tools"
EXAMPLE = ROOT / "examples" / "recording"
CORPUS = ROOT.parent / "shared" / "corpus"
ORACLES = Path(os.environ.get("ORACLES_DIR") or Path.home() / ".cache" / "trace-oracles")


def installed(name: str) -> Path:
    """A path in the tool cache. A missing tool fails the test that needs it, by name."""
    path = ORACLES / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: run integration/test install")
    return path
