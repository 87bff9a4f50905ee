"""A sample of tests/faults: the three workers, killed and misled, end a run and a teardown as usual."""

from addons import Addons
from fault_run import Life


def test_killed_workers_and_a_faulty_api_server_change_no_end_state(tmp_path, name, request):
    calm, disturbed = (
        Life(Addons(tmp_path / suffix, name + suffix, request), **faults).live()
        for suffix, faults in (("a", {}), ("b", {"kill_at": 24, "seed": 1}))
    )
    assert disturbed.states == calm.states and disturbed.faults == 3
    assert calm.states[1]["sh.helm.release.v1.operator.v2"] == "deployed"
    assert set(calm.states[2]) == {"ConfigMap/theirs", "state"} and not calm.states[2]["state"]
