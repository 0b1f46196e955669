"""Launches kernels through ctypes, which releases the GIL, and prints the stack of each.

A launch has a number, which is the width of its grid. It runs on CPython 3.10 and later.
"""

import ctypes
import itertools
import json
import os
import sys
from ctypes import byref, c_void_p
from types import FrameType

hip = ctypes.CDLL(os.environ["HIP_LIBRARY"])
numbers = itertools.count(1)

_module, _kernel = c_void_p(), c_void_p()
_order = ctypes.create_string_buffer(32)
_parameters = (c_void_p * 1)(ctypes.addressof(_order))


def arguments(number: int) -> tuple[object, ...]:
    """For `hipModuleLaunchKernel`. The GPU is started at the first use."""
    if not _kernel:
        assert hip.hipModuleLoad(byref(_module), os.environb[b"CODE_OBJECT"]) == 0
        assert hip.hipModuleGetFunction(byref(_kernel), _module, b"timed_kernel") == 0
    return _kernel, number, 1, 1, 1, 1, 1, 0, None, _parameters, None


def _text(text: str) -> str:
    """Only Python can hold a lone surrogate."""
    return "".join("\ufffd" if "\ud800" <= it <= "\udfff" else it for it in text)


def say(number: int, frame: FrameType | None) -> int:
    """Prints the stack that ends with `frame`, as Python sees it."""
    stack = []
    while frame:
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        stack.append((_text(name), _text(frame.f_code.co_filename), frame.f_lineno))
        frame = frame.f_back
    os.write(1, json.dumps([number, stack[::-1]]).encode() + b"\n")
    return number


def launch() -> None:
    assert hip.hipModuleLaunchKernel(*arguments(say(next(numbers), sys._getframe()))) == 0


def wait() -> None:
    assert hip.hipDeviceSynchronize() == 0
