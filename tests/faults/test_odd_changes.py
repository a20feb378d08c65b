"""Changes made of real names and odd values, which get further than Schemathesis's random ones."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import loans, records
from tests.servers import in_process, upload

X, Y = loans(60, seed=7)
ROWS = records(X)

numbers = st.sampled_from([0, 1, -1, 0.1, 0.5, 0.999, 5e-324, 1e-12, 1e12, 1e300, 2**63, 10**30])
names = st.sampled_from(["standard", "extra", "bad", "good", "blend", "", "\0"])
by_name = st.dictionaries(names, numbers, max_size=2)
cells = st.none() | numbers | names | st.booleans() | st.just([]) | st.just({})


def some(**fields):
    chosen = st.lists(st.sampled_from(sorted(fields)), max_size=2, unique=True)
    return chosen.flatmap(lambda keys: st.fixed_dictionaries({key: fields[key] for key in keys}))


policies = some(
    order=st.lists(names, max_size=3) | st.just(["extra", "standard"]),
    strategy=st.sampled_from(["cra", "wta", "weighted"]),
    ultimate=names | st.none(),
    guard=st.booleans(),
    **dict.fromkeys(("floor", "temperature"), numbers),
    **dict.fromkeys(("thresholds", "costs", "priors"), by_name),
)
dials = some(
    reject_rate=numbers | st.just("auto"), max_error=numbers, ensemble_reject_rate=numbers | by_name
)
odd_rows = st.lists(cells | st.lists(cells, min_size=4, max_size=4), max_size=2)
evidence = st.fixed_dictionaries(
    {"rows": st.sampled_from([ROWS, ROWS[:1], ROWS[:1] * 60, None]) | odd_rows},
    optional={
        "labels": st.just(list(Y)) | cells.map(lambda cell: [cell] * 60) | st.lists(cells),
        "groups": st.sampled_from([[1] * 60, [1, "a"] * 30, [2**63] * 60, ["a"], []]),
    },
)


@pytest.fixture(scope="module")
def client(tmp_path_factory, extra_model):
    with in_process(tmp_path_factory.mktemp("odd")) as client:
        upload(client, "loans", extra_model.add("extra", extra_model, X, Y))
        yield client


def check(client, method, route, body):
    reply = client.request(method, f"/v1/admin/models/loans/{route}?base=1", json=body)
    assert reply.status_code in (200, 422), reply.text
    if reply.is_success:
        path = f"/v1/models/loans@{reply.json()['version']}/predict"
        for answer in client.post(path, json={"rows": ROWS[:9]}).json()["predictions"]:
            assert sum(answer["probabilities"].values()) == pytest.approx(1, abs=1e-4)


@given(policies)
def test_a_policy_is_refused_or_can_be_served(client, policy):
    check(client, "PATCH", "policy", policy)


@given(dials, evidence)
def test_a_calibration_is_refused_or_can_be_served(client, dial, rows):
    check(client, "POST", "calibrate", dial | rows)
