"""Generates recordings of any size."""

from pathlib import Path

from harness.pytorch import training

RECORDS_IN_A_STEP = 15


def pytorch(file: Path, records: int) -> Path:
    return training(records // RECORDS_IN_A_STEP).write(file)
