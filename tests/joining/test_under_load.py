import pytest

from benchmarks.live_changes import measure, train


@pytest.mark.system
def test_changes_on_two_workers_fail_no_request_and_mix_no_answer(tmp_path):
    result = measure(tmp_path, train(), reloads=0)
    assert result["requests"] > 200
    assert result["failed requests"] == result["answers not from their version"] == 0
