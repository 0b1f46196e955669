"""Reads the text files of one roctracer run."""

import re
from collections import defaultdict
from pathlib import Path

from harness.reference.model import RANGE, Event

CALL = re.compile(r"(\d+):(\d+) (\d+):(\d+) (_*(hip|hsa)\w+)\(.*?(?: kernel=(.*?))?(?: :(\w+))?")
WORK = re.compile(r"(\d+):(\d+) \d+:(\d+) (.+):(\d+):(\d+)")
MARKER = re.compile(r'(\d+) (\d+):(\d+) (\d):(\d+):"(.*)"')
MARK, PUSH, POP, START, STOP = "01234"


def read(files: list[Path]) -> list[Event]:
    events = []
    launched = {}
    open_ranges: dict[object, list[Event]] = defaultdict(list)
    for line in (line for file in files for line in file.read_text().splitlines()):
        if match := WORK.fullmatch(line):
            start, end, queue, name, id, pid = match.groups()
            category = "copy" if name.startswith(("Copy", "Fill")) else "kernel"
            events.append(
                Event(category, name, int(start), int(end), int(id), int(pid), queue=int(queue))
            )
        elif match := CALL.fullmatch(line):
            start, end, pid, tid, name, library, kernel, id = match.groups(default="0")
            number = int(id, 10 if id.isdigit() else 16)
            events.append(Event(library, name, int(start), int(end), number, int(pid), int(tid)))
            launched[number] = kernel
        elif match := MARKER.fullmatch(line):
            time, pid, tid, operation, id, text = match.groups()
            event = Event(RANGE, text, int(time), int(time), None, int(pid), int(tid))
            stack = open_ranges[tid if operation in (PUSH, POP) else int(id)]
            if operation == MARK:
                events.append(event)
            elif operation in (PUSH, START):
                stack.append(event)
            else:
                events.append(stack.pop()._replace(end=event.end))
    return [
        event._replace(name=launched[event.correlation or 0])
        if event.name == "KernelExecution"
        else event
        for event in events
    ]
