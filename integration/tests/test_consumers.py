"""The real consumers answer, and they refuse what is wrong."""

import json
import urllib.request

import pytest

from harness.trace_processor import query


def test_the_trace_processor_keeps_all_64_bits(tmp_path):
    trace = tmp_path / "trace.json"
    trace.write_text('[{"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 1, "dur": 2}]')
    slices, big = query(trace, "select name, ts, dur from slice", f"select {2**63 - 1} as n")
    assert slices == [{"name": "a", "ts": 1000, "dur": 2000}]
    assert big == [{"n": 2**63 - 1}]


def test_the_trace_processor_refuses_what_is_no_trace(tmp_path):
    (tmp_path / "text").write_text("This is no trace.")
    with pytest.raises(RuntimeError, match="Unknown trace type"):
        query(tmp_path / "text", "select 1")


def test_the_receiver_hands_back_what_it_was_sent(receiver):
    span = {
        "traceId": "01" * 16,
        "spanId": "02" * 8,
        "name": "a",
        "endTimeUnixNano": "7",
        "attributes": [{"key": "n", "value": {"intValue": "3"}}],
    }
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    request = urllib.request.Request(
        f"{receiver.http}/v1/traces", body, {"Content-Type": "application/json"}
    )
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
    [got] = receiver.spans()
    assert (got.name, got.end, got.parent_id, got.attributes) == ("a", 7, "", {"n": 3})
