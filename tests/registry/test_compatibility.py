from dataclasses import replace

import pytest

from demur.app.registry.storage import Outline
from demur.app.serving.compatibility import differences
from demur.core.data.kinds import DATE
from demur.core.records import to_bytes
from tests.servers import upload

ADMIN = "/v1/admin/models/loans"


def test_each_difference_is_named(loan_model, price_model, wave_model):
    old = Outline(loan_model.schema, loan_model.target)
    names, kinds = old.schema.names, old.schema.kinds.copy()
    kinds[0] = DATE.code
    for changes, why in [
        ({"names": ("years", *names[1:])}, "needs the column 'years'. It no longer reads 'age'."),
        ({"names": (names[1], names[0], *names[2:])}, "another order"),
        ({"kinds": kinds}, "'age' as date"),
    ]:
        new = old._replace(schema=replace(old.schema, **changes))
        assert why in " ".join(differences(old, new))
    assert "predicts" in differences(old, old._replace(target=price_model.target))[0]
    assert not differences(old, old._replace(target=replace(old.target, classes=("bad", "fair"))))
    targets = [replace(old.target, name=name) for name in ("defaulted", "Defaulted", None, "left")]
    first, *alike, other = (old._replace(target=target) for target in targets)
    assert not any(differences(first, new) for new in alike)
    assert differences(first, other) == ["It predicts 'left', and not 'defaulted'."]
    wave = Outline(wave_model.schema, wave_model.target)
    (found,) = differences(wave, wave._replace(schema=replace(wave.schema, sample_rate=50.0)))
    assert "at 50 Hz" in found


@pytest.mark.parametrize("how", ["upload", "promote"])
def test_it_takes_force_to_break_the_callers(client, price_model, how):
    def go_live(**query):
        if how == "upload":
            return client.post(f"{ADMIN}/versions", content=to_bytes(price_model), params=query)
        return client.put(f"{ADMIN}/aliases/live", json={"version": 2}, params=query)

    upload(client, "loans", price_model, base="staging")
    refusal = go_live()
    assert (refusal.status_code, refusal.json()["code"]) == (409, "breaking_change")
    assert client.get("/v1/models/loans").json()["version"] == 1
    assert go_live(force=True).is_success
    assert client.get("/v1/models/loans").json()["task"] == "regression"
