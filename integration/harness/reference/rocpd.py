"""Reads a rocpd database through the views that AMD defines inside it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from harness.reference.model import Event, category_of

# Each selects the fields of an `Event`, in order.
HOST = """
    select category, coalesce(json_extract(extdata, '$.message'), name), start, "end", stack_id,
        pid, tid
    from regions
    union all
    select category, json_extract(extdata, '$.message'), timestamp, timestamp, stack_id, pid, tid
    from samples where category like 'MARKER%'"""
KERNELS = """
    select 'kernel', name, start, "end", stack_id, pid, tid, agent_log_index, agent_type_index,
        stream_id, queue_id
    from kernels"""
COPIES = """
    select 'copy', name, start, "end", stack_id, pid, tid,
        iif(src_agent_type = 'GPU', src_agent_log_index, dst_agent_log_index),
        iif(src_agent_type = 'GPU', src_agent_type_index, dst_agent_type_index), stream_id
    from memory_copies"""
MEMORY = """
    select iif(level = 'SCRATCH', 'scratch', 'memory'), type, start, "end"
    from rocpd_memory_allocate"""


def connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True))


def count(path: Path) -> int:
    """How many events `read` would return."""
    with connect(path) as db:
        queries = (f"select count(*) from ({sql})" for sql in (HOST, KERNELS, COPIES, MEMORY))
        return sum(db.execute(sql).fetchone()[0] for sql in queries)


def read(path: Path) -> list[Event]:
    with connect(path) as db:
        events = [Event(category_of(domain), *rest) for domain, *rest in db.execute(HOST)]
        return events + [
            Event(*row) for sql in (KERNELS, COPIES, MEMORY) for row in db.execute(sql)
        ]
