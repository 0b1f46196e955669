"""Loads JSON, gzipped or not, with every digit of its numbers."""

import gzip
import json
from decimal import Decimal
from pathlib import Path
from typing import Any


def load(file: Path) -> Any:
    data = file.read_bytes()
    return json.loads(gzip.decompress(data) if file.suffix == ".gz" else data, parse_float=Decimal)
