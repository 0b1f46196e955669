"""The comparison with the device's log finds each kind of fault."""

import pytest

from harness.device_log import Dispatch, Order
from harness.live_kernels import Kernel, Launch, assert_as_run

RAN = [
    Dispatch(9, 0, 5, t + 500, t + 900, (64, 1, 1), (8, 1, 1), Order(t, 11, stream))
    for t, stream in [(1000, 0), (2000, 0), (3000, 1)]
]
SHOWN = [
    Kernel(t + 600, t + 800, 9, 0, stream, (64, 1, 1, 8, 1, 1), [Launch("launch", 11, t + 10)])
    for t, stream in [(1000, "a"), (2000, "a"), (3000, "b")]
]


def test_kernels_within_100_ns_pass_and_a_missing_or_doubled_one_does_not():
    assert_as_run(SHOWN, RAN)
    for shown in SHOWN[1:], [*SHOWN, SHOWN[0]]:
        with pytest.raises(AssertionError, match="1 differences"):
            assert_as_run(shown, RAN)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"start": 2601}, "no kernel starts"),
        ({"end": 2799}, "wrong end"),
        ({"pid": 8}, "wrong process"),
        ({"gpu": 1}, "wrong GPU"),
        ({"line": "b"}, "not one to one"),
        ({"line": "c"}, "not one to one"),
        ({"shape": (8, 1, 1, 8, 1, 1)}, "wrong shape"),
        ({"launches": []}, "wrong flow"),
        ({"launches": SHOWN[0].launches}, "wrong flow"),
        ({"launches": SHOWN[2].launches}, "wrong flow"),
        ({"launches": SHOWN[1].launches * 2}, "wrong flow"),
        ({"launches": [Launch("launch", 12, 2010)]}, "wrong flow"),
    ],
)
def test_a_fault_is_found(change, said):
    with pytest.raises(AssertionError, match=said):
        assert_as_run([SHOWN[0], SHOWN[1]._replace(**change), SHOWN[2]], RAN)
