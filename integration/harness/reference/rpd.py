"""Reads a rocmProfileData file through the views that are defined inside it."""

from pathlib import Path

from harness.reference.model import RANGE, Event
from harness.reference.rocpd import connect

# Each selects the fields of an `Event`, in order.
HOST = f"""
    select iif(apiName = 'UserMarker', '{RANGE}', iif(apiName like 'hip%', 'hip', 'rpd')),
        iif(apiName = 'UserMarker', args, apiName), start, "end", id, pid, tid
    from api"""
WORK = """
    select iif(opType = 'KernelExecution', 'kernel', 'copy'), description, op.start, op."end",
        api.id, pid, tid, null, null, null, queueId
    from op left join rocpd_api_ops on op_id = op.id left join api on api.id = api_id"""


def read(path: Path) -> list[Event]:
    with connect(path) as db:
        return [Event(*row) for sql in (HOST, WORK) for row in db.execute(sql)]
