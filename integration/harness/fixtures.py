"""The pytest fixtures that every test file may use, and the order of the tests."""

import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.command import Rocspan
from harness.live import Live
from harness.places import CORPUS
from harness.receiver import Receiver, receiving
from harness.rig import EACH_RUNTIME, ROCM, Rig


def pytest_configure() -> None:
    """A shell ignores Ctrl-C for a job in the background, and the tests' programs would too."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Puts the slow tests first, so that no worker is left with one when the rest have finished."""
    items.sort(key=lambda item: not any(map(item.get_closest_marker, ("slow", "apps"))))


def pytest_runtest_setup(item: pytest.Item) -> None:
    if ROCM and item.get_closest_marker("apps"):
        pytest.skip("the applications run only on the null GPU, with the runtimes of install-rocm")


@pytest.fixture
def rocspan(tmp_path: Path) -> Rocspan:
    """The command, run in the test's own folder."""
    return Rocspan(tmp_path)


@pytest.fixture
def receiver(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Receiver]:
    """A receiver of the test's own."""
    with receiving(tmp_path_factory.mktemp("receiver") / "received.jsonl") as running:
        yield running


@pytest.fixture(params=EACH_RUNTIME)
def rig(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Rig:
    """Runs the test once on each runtime."""
    return Rig(request.param, tmp_path_factory.mktemp("device") / "device.log")


@pytest.fixture
def live(rig: Rig, tmp_path: Path) -> Live:
    """`rocspan run` in the test's own folder, once on each runtime."""
    return Live(rig, tmp_path)


@pytest.fixture(scope="session")
def corpus() -> Path:
    """The folder of real recordings. A test that asks for it is skipped where it is absent."""
    if not CORPUS.is_dir():
        pytest.skip("the corpus is absent: there is no ../shared/corpus beside the checkout")
    return CORPUS
