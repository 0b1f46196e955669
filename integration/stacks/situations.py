"""situations.py NAME...: launches from the stacks that the functions of these names make."""

import asyncio
import atexit
import contextlib
import ctypes
import functools
import gc
import itertools
import os
import runpy
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from types import FrameType
from typing import Any

import launcher
from launcher import arguments, hip, launch, say, wait


def run(source: str, file: str) -> None:
    exec(compile(source, file, "exec"), {"launch": launch})


def calls() -> None:
    class Layer:
        def __init__(self) -> None:
            launch()

        def __getitem__(self, index: int) -> None:
            launch()

        @property
        def weights(self) -> int:
            launch()
            return 0

        def __del__(self) -> None:
            launch()

    # The interpreter specialises calls that repeat, and then puts other frames between them.
    for index in range(70):
        Layer()[index]
    str(
        Layer().weights,
    )
    sorted([1, 2], key=lambda _: Layer().weights)
    [Layer() for _ in range(2)]
    functools.partial(launch)()
    try:
        raise KeyError
    except KeyError:
        launch()
    finally:
        launch()


def generators() -> None:
    def inner() -> Generator[None, None, None]:
        launch()
        try:
            yield
            launch()
            yield
        except KeyError:
            launch()
        yield

    def outer() -> Generator[None, None, None]:
        yield from inner()

    @contextlib.contextmanager
    def scope() -> Iterator[None]:
        launch()
        yield
        launch()

    async def request() -> None:
        await asyncio.sleep(0)
        launch()

    async def serve() -> None:
        await asyncio.gather(request(), request())
        await request()

    resumed = outer()
    next(resumed)
    next(resumed)
    resumed.throw(KeyError())
    with scope():
        asyncio.run(serve())


def names() -> None:
    class Path(str):
        """Its characters are not stored in the object."""

    for name, file in [("größe", "/é.py"), ("模型", "/模型/a b.py"), ("𠀀", "/😀/\udcff.py")]:
        run(f"def {name}():\n    launch()\n{name}()", file)
    code = compile("launch()", "", "exec")
    exec(code.replace(co_filename=Path("/subclass-é.py")))
    run(
        "x = 0\n" * 300 + "for _ in range(2):" + "\n" * 70_000 + "    launch()\nlaunch()", "/far.py"
    )


def generated_code() -> None:
    """Each code object is freed before the next, which is as large, takes its address."""
    addresses = set()
    for index in range(60):
        code = compile("\n" * (index % 3) + "launch()", f"/generated/{index // 3:02}.py", "exec")
        addresses.add(id(code))
        exec(code)
        del code
        gc.collect(0)
    assert len(addresses) < 30


def threads() -> None:
    arguments(0)

    def work() -> None:
        for _ in range(20):
            launch()

    workers = [threading.Thread(target=work) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def with_the_gil() -> None:
    holding = ctypes.PyDLL(os.environ["HIP_LIBRARY"]).hipModuleLaunchKernel
    holding(*arguments(say(next(launcher.numbers), sys._getframe())))


def under_a_debugger() -> None:
    def tracer(frame: FrameType, event: str, argument: object) -> Any:
        if event == "call" and frame.f_code is launch.__code__:
            launch()
        return tracer

    sys.settrace(tracer)
    launch()
    sys.settrace(None)


def at_exit() -> None:
    atexit.register(wait)
    atexit.register(launch)


def descend(depth: int, then: Callable[[], None]) -> None:
    if depth:
        descend(depth - 1, then)
    else:
        then()


def deep() -> None:
    for depth in [*range(248, 256), 900]:
        descend(depth, launch)


def in_a_package() -> None:
    """Calls a package in the current folder: from here, and then as a thread's function."""
    package = runpy.run_path(os.path.abspath("site-packages/package.py"))
    package["twice"]()
    thread = threading.Thread(target=package["twice"])
    thread.start()
    thread.join()


def without_python() -> None:
    kernel, number, *_ = arguments(say(1000, None))
    ctypes.CDLL("./libhelper.so").on_a_thread(hip.hipModuleLaunchKernel, kernel, number, 3)


def through_shutdown() -> None:
    """A daemon thread is still launching, from C, while its interpreter is taken down."""
    library = ctypes.CDLL("./libhelper.so")
    kernel, number, *_ = arguments(1000)
    given = (hip.hipModuleLaunchKernel, kernel, number, hip.hipDeviceSynchronize)
    threading.Thread(target=lambda: library.until_exit(*given), daemon=True).start()
    while library.launches_so_far() < 5:
        time.sleep(0.001)


def forks_meanwhile() -> None:
    """Prints the statuses of children that open a library, while a thread launches from C."""
    through_shutdown()
    for _ in range(50):
        if not os.fork():
            signal.alarm(20)
            ctypes.CDLL("libanl.so.1")
            os._exit(0)
        print(os.wait()[1])


def forked() -> None:
    """It must come first, since a child cannot use a GPU that its parent has started."""
    if not os.fork():
        launcher.numbers = itertools.count(2000)
        launch()
        wait()
        os._exit(0)
    os.wait()


def on_request() -> None:
    """For each line of input: as many marks as it says, a kernel, and then its stack."""
    arguments(0)
    roctx = ctypes.CDLL(os.path.join(os.path.dirname(os.environ["HIP_LIBRARY"]), "libroctx64.so.4"))
    print("ready", flush=True)
    for line in sys.stdin:
        for _ in range(int(line)):
            roctx.roctxMarkA(b"." * 64)
        number, frame = next(launcher.numbers), sys._getframe()
        launch, finish = hip.hipModuleLaunchKernel, hip.hipDeviceSynchronize
        (launch(*arguments(number)), finish(), say(number, frame))


def many_stacks() -> None:
    """More frames than the tables hold. Few of their launches succeed, to keep the trace small."""
    code = compile("then()", "/many.py", "exec")
    failing = functools.partial(hip.hipModuleLaunchKernel, None, *arguments(1)[1:])

    def nest(depth: int, line: int, last: Callable[[], object]) -> None:
        then = functools.partial(nest, depth - 1, line + 1, last) if depth else last
        exec(code.replace(co_firstlineno=line), {"then": then})

    for turn in range(1500):
        nest(100, 200 * turn + 1, failing if turn % 100 else launch)
        if turn % 100 == 0:
            launch()


if __name__ == "__main__":
    for situation in sys.argv[1:]:
        globals()[situation]()
    wait()
