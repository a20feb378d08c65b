"""A seeded simulation of retries, trials, late, corrected and withdrawn outcomes, and restores.

Two sites begin from one backup, both take traffic, and each restores the other's backups.
"""

from dataclasses import dataclass, field

import numpy as np
import pytest

from demur.app.registry.backup import back_up, restore
from demur.app.settings import Settings
from tests.monitoring.conftest import applications, give, monitor, set_log
from tests.registry.states import serving
from tests.review.conftest import predict
from tests.servers import upload


@dataclass
class Site:
    """A service, and what it should count, worked out the slow way."""

    client: object
    settings: Settings
    decisions: dict = field(default_factory=dict)  # by id: its version, key and answer
    uploads: dict = field(default_factory=dict)  # by step: its id, and labels by version and key
    withdrawn: set = field(default_factory=set)

    def score(self, version, keys, rows):
        answers = predict(self.client, [rows[key] for key in keys], f"loans@{version}")
        for key, answer in zip(keys, answers, strict=True):
            self.decisions[answer["decision_id"]] = (version, key, answer)

    def label(self, step, keys, rng):
        ids_by_key = {}
        for decision_id, (_, key, _) in self.decisions.items():
            ids_by_key.setdefault(key, []).append(decision_id)
        labels = rng.choice(["good", "bad"], len(keys)).tolist()
        outcomes = [
            {"decision_id": str(rng.choice(ids_by_key[key])), "label": label}
            if key in ids_by_key and rng.random() < 0.5
            else {"key": f"{key}.0", "label": label}
            for key, label in zip(keys, labels, strict=True)
        ]
        reply = give(self.client, outcomes)
        assert reply["unknown"] == sum(key not in ids_by_key for key in keys)
        assert reply["ambiguous"] == 0
        by_key = dict(zip(keys, labels, strict=True))
        reached = {(v, key): by_key[key] for v, key, _ in self.decisions.values() if key in by_key}
        if reached:
            self.uploads[step] = (reply["upload_id"], reached)

    def withdraw(self, step):
        path = f"/v1/admin/models/loans/outcomes/{self.uploads[step][0]}"
        self.client.delete(path).raise_for_status()
        self.withdrawn.add(step)

    def back_up(self, file):
        self.client.app.service.flush_counts()
        back_up(self.settings, file)
        return file, dict(self.decisions), dict(self.uploads), set(self.withdrawn)

    def restore(self, file, decisions, uploads, withdrawn):
        self.client.app.service.flush_counts()
        restore(self.settings, file)
        self.client.app.service.refresh_cache()
        self.decisions |= decisions
        self.uploads |= uploads
        self.withdrawn |= withdrawn

    def check(self, version):
        """Compare the monitor with the plain count, and return how many answers were wrong."""
        truth = {}
        for step in sorted(self.uploads.keys() - self.withdrawn):
            truth |= self.uploads[step][1]
        made = [(key, answer) for v, key, answer in self.decisions.values() if v == version]
        pairs = [
            (a, truth[version, key]) for key, a in dict(made).items() if (version, key) in truth
        ]
        wrong = [answer["label"] != label for answer, label in pairs if not answer["rejected"]]
        report = monitor(self.client, f"loans@{version}")
        error, counts = report["accepted_error"], report["decisions"]
        assert (counts["logged"], counts["with_outcome"]) == (len(made), len(pairs))
        assert report["reject_rate"]["rows"] == len(made)
        assert (error["rows"], round((error["estimate"] or 0) * error["rows"])) == (
            len(wrong),
            sum(wrong),
        )
        return sum(wrong)


@pytest.mark.system
@pytest.mark.parametrize("seed", [0, 1])
def test_a_messy_service_agrees_with_a_plain_count(service, settings, extra_model, tmp_path, seed):
    set_log(service, key="number")
    upload(service, "loans", extra_model, activate=False)
    rng = np.random.default_rng(seed)
    rows = [row | {"number": number} for number, row in enumerate(applications(120))]
    first = Site(service, settings)
    first.score(1, range(20), rows)
    backups = [first.back_up(tmp_path / "first.db")]
    elsewhere = Settings(data_dir=tmp_path / "elsewhere")
    with serving(elsewhere) as client:
        sites = [first, Site(client, elsewhere)]
        sites[1].restore(*backups[0])
        for step in range(60):
            site, other = (sites[position] for position in rng.permutation(2))
            keys = rng.integers(min(len(rows), 20 + 3 * step), size=25).tolist()
            action = rng.choice(["score", "try", "label", "withdraw"], p=[0.3, 0.15, 0.45, 0.1])
            if action in ("score", "try"):
                site.score(2 if action == "try" else 1, keys, rows)
            elif action == "label":
                site.label(step, keys, rng)
            elif site.uploads:
                site.withdraw(int(rng.choice(list(site.uploads))))
            if step % 10 == 9:
                backups.append(other.back_up(tmp_path / f"{step}.db"))
                site.restore(*backups[rng.choice([-1, -1, -2])])
                site.check(1)
                site.check(2)
        assert min(site.check(version) for site in sites for version in (1, 2)) > 3
