import threading
from contextlib import closing

import pytest
from typer.testing import CliRunner

from demur.app.cli.main import cli
from demur.app.errors import ConflictError, NotFoundError
from demur.app.registry import backup, keys
from demur.app.registry.backup import back_up, restore
from demur.app.registry.database import Database
from demur.app.registry.versions import Registry
from demur.app.settings import Settings
from demur.core.errors import OptionError
from tests.monitoring.conftest import give, monitor, set_log, wrong_every
from tests.registry.states import EDIT, everything, execute, flip_a_bit, serving
from tests.review.conftest import judge, patient, predict, switch  # noqa: F401
from tests.samples import loans, records
from tests.servers import eventually, upload

ROWS = {"rows": records(loans(40, seed=5)[0])}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup.db"


def stricter(model):
    return model.with_policy(floor=(1 + model.policy.floor) / 2)


def test_a_backup_holds_every_row_and_only_its_owner_may_read_it(
    settings, database, extra_model, file
):
    with serving(settings) as client:
        upload(client, "extra", extra_model)
        client.post("/v1/admin/keys", json={"name": "site"})
        client.put("/v1/admin/models/extra/queue", json={"enabled": True}).raise_for_status()
        set_log(client, "extra", enabled=True, key="age", store_rows=True, audit_rate=1)
        give(client, wrong_every(predict(client, ROWS["rows"], "extra"), 5), "extra")
    assert back_up(settings, file) == 1
    original = everything(database)
    with closing(Database(file)) as copy:
        assert everything(copy) == original
    not_restored = {"sign_ins", "claims"}
    assert {name for name, held in original.items() if not held} == not_restored
    assert file.stat().st_mode & 0o077 == 0


def test_a_backup_fills_a_new_registry_on_either_engine(settings, loan_model, tmp_path, file):
    first = Settings(data_dir=tmp_path / "first")
    with serving(first) as client:
        upload(client, "loans", loan_model)
        client.post("/v1/admin/models/loans/calibrate", json={"reject_rate": 0.4})
        key = client.post("/v1/admin/keys", json={"name": "site"}).json()["key"]
        before = client.post("/v1/models/loans/predict", json=ROWS).json()
        back_up(first, file)
    assert restore(settings, file) == (2, True, None, [])
    with serving(settings) as client:
        headers = {"Authorization": f"Bearer {key}"}
        assert client.post("/v1/models/loans/predict", json=ROWS, headers=headers).json() == before
        assert upload(client, "loans", loan_model) == 3


def test_a_running_service_follows_a_restore_and_reuses_no_number(
    settings, loan_model, extra_model, file
):
    def answer(model="loans"):
        client.app.service.refresh_cache()
        return client.post(f"/v1/models/{model}/predict", json=ROWS).json()

    with serving(settings) as client:
        upload(client, "loans", loan_model)
        first = answer()
        back_up(settings, file)
        upload(client, "loans", extra_model)
        upload(client, "later", extra_model)
        second = answer()
        previous = restore(settings, file).previous
        assert answer() == first != second
        assert answer("loans@2")["code"] == answer("later")["code"] == "not_found"
        assert upload(client, "loans", stricter(loan_model)) == 3
        restore(settings, previous)
        assert answer() == second
        history = client.get("/v1/admin/models/loans/versions").json()["history"]
    changes = [event["change"].split()[0] for event in reversed(history)]
    assert changes == ["uploaded", "uploaded", "restored", "uploaded", "restored"]


def test_ids_issued_before_during_and_after_restores_all_answer(settings, extra_model, file):
    odd, answers, done = [ROWS["rows"][0] | {"age": 1e9}], [], threading.Event()

    def keep_predicting():
        while not done.wait(0.005):
            answers.extend(predict(client, odd))

    with serving(settings) as client:
        upload(client, "loans", extra_model.calibrate(reject_rate=0.2))
        switch(client, enabled=True)
        set_log(client, enabled=True)
        erased, judged = (one["review_id"] for one in predict(client, odd * 2))
        back_up(settings, file)
        client.delete(f"/v1/reviews/{erased}")
        judge(client, judged, "bad")
        callers = [threading.Thread(target=keep_predicting) for _ in range(2)]
        for caller in callers:
            caller.start()
        try:
            for _ in range(5):
                eventually(lambda count: len(answers) > count, len(answers))
                restore(settings, file)
        finally:
            done.set()
            for caller in callers:
                caller.join()
        assert give(client, wrong_every(answers, 2))["recorded"] == len(answers)
        ids = [erased, judged, *(one["review_id"] for one in answers)]
        found = [client.get(f"/v1/reviews/{one}").json()["status"] for one in ids]
    assert found == ["dismissed", "reviewed", *["pending"] * len(answers)]


def test_a_standby_follows_newer_backups_and_no_id_fits_a_reissued_number(
    settings, extra_model, tmp_path, file
):
    with serving(first := Settings(data_dir=tmp_path / "first")) as client:
        upload(client, "loans", extra_model)
        set_log(client, enabled=True)
        for _ in range(2):
            give(client, wrong_every(predict(client, ROWS["rows"]), 5))
            before = monitor(client)
            back_up(first, file)
            restore(settings, file)
        lost = predict(client, ROWS["rows"])
    with serving(settings) as client:
        assert monitor(client)["accepted_error"] == before["accepted_error"]
        predict(client, ROWS["rows"])
        assert give(client, wrong_every(lost, 5))["unknown"] == 40


def test_the_spare_copy_has_a_change_that_came_while_it_was_made(
    settings, registry, extra_model, file, monkeypatch
):
    registry.add("extra", extra_model, EDIT)
    back_up(settings, file)
    export = backup._export

    def export_and_change(*arguments):
        export(*arguments)
        monkeypatch.undo()
        registry.change("extra", EDIT, stricter)

    monkeypatch.setattr(backup, "_export", export_and_change)
    with closing(Database(restore(settings, file).previous)) as copy:
        assert Registry(copy).load("extra").number == 2
    assert registry.load("extra").number == 1


def test_a_revoked_key_comes_back_only_on_request(settings, registry, file):
    keys.create_key(registry.database, "leaked", "admin")
    back_up(settings, file)
    keys.revoke_key(registry.database, "leaked")
    restore(settings, file)
    assert keys.list_keys(registry.database) == []
    restore(settings, file, keys=True)
    assert [key["name"] for key in keys.list_keys(registry.database)] == ["leaked"]


def test_backups_taken_during_changes_are_each_whole(settings, registry, extra_model, tmp_path):
    registry.add("extra", extra_model, EDIT)
    done = threading.Event()

    def change():
        while not done.wait(0.005):
            number = registry.change("extra", EDIT, stricter).number
            registry.delete("extra", number - 1, "ann")

    changer = threading.Thread(target=change)
    changer.start()
    newest = set()
    try:
        while len(newest) < 5 and changer.is_alive():
            back_up(settings, tmp_path / "backup.db")
            with closing(Database(tmp_path / "backup.db")) as copy:
                history = Registry(copy).history("extra")
            assert history["aliases"]["live"] == max(e["version"] for e in history["history"])
            newest.add(history["aliases"]["live"])
    finally:
        done.set()
        changer.join()
    assert len(newest) == 5


def test_a_restore_mends_a_blob_that_a_backup_will_not_copy(settings, registry, extra_model, file):
    registry.add("extra", extra_model, EDIT)
    back_up(settings, file)
    good = file.read_bytes()
    flip_a_bit(registry.database, extra_model.schema.digest)
    with pytest.raises(OptionError, match="Version 1 of 'extra' cannot be loaded"):
        back_up(settings, file)
    assert file.read_bytes() == good
    restore(settings, file)
    assert Registry(registry.database).load("extra").model.digest == extra_model.digest


def test_another_registrys_backup_is_refused(
    settings, registry, extra_model, price_model, tmp_path, file
):
    with serving(other := Settings(data_dir=tmp_path / "other")) as client:
        upload(client, "m", price_model)
        back_up(other, file)
    registry.add("m", extra_model, EDIT)
    before = everything(registry.database)
    with pytest.raises(ConflictError, match="its version 1 of 'm' is not the one here"):
        restore(settings, file)
    assert everything(registry.database) == before


def test_a_bad_backup_is_refused_and_changes_nothing(settings, registry, extra_model, file):
    registry.add("extra", extra_model, EDIT)
    back_up(settings, file)
    before, good = everything(registry.database), file.read_bytes()
    with closing(Database(file)) as copy:
        execute(copy, "UPDATE alembic_version SET version_num = '0999'")
    cases = {
        "format 0999": file.read_bytes(),
        "malformed": good[: len(good) // 2],
        "not a database": b"a,b\n1,2\n" * 100,
        "no registry": b"",
    }
    for cause, content in cases.items():
        file.write_bytes(content)
        with pytest.raises(OptionError, match=f"backup.db is not a usable backup.*{cause}"):
            restore(settings, file)
    assert everything(registry.database) == before


def test_the_commands(tmp_path, extra_model, file):
    def demur(*arguments):
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).output

    data = tmp_path / "data"
    with pytest.raises(NotFoundError, match="no registry in"):
        demur("backup", file, "--data-dir", data)
    with pytest.raises(FileNotFoundError):
        demur("restore", file, "--data-dir", data)
    assert list(tmp_path.iterdir()) == []
    with serving(Settings(data_dir=data)) as client:
        upload(client, "extra", extra_model)
    with pytest.raises(OptionError, match="Name another file"):
        demur("backup", data / "registry.db", "--data-dir", data)
    assert "Backed up 1 version to" in demur("backup", file, "--data-dir", data)
    assert "before-restore.db" in demur("restore", file, "--data-dir", data)


def test_a_backup_replaces_no_other_kind_of_file(settings, registry, file):
    file.write_text("age,label\n")
    with pytest.raises(OptionError, match="no earlier backup"):
        back_up(settings, file)
    assert file.read_text() == "age,label\n"
