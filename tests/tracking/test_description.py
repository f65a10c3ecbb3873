"""What a run's own page says."""

from helpers import client_of

from honesteval._utils.tables import render
from honesteval.tracking import Tracking

NOTE = "mlflow.note.content"


def test_our_description_is_renewed_and_a_users_is_kept(store, tracking):
    run = Tracking.of(tracking).curves()
    client = client_of(store)
    run.describe("first")
    run.describe("second")
    assert client.get_run(run.id).data.tags[NOTE] == "second"
    client.set_tag(run.id, NOTE, "second, and my own remark")
    run.describe("third")
    assert client.get_run(run.id).data.tags[NOTE] == "second, and my own remark"


def test_a_long_table_is_cut_between_rows_and_says_so(store, tracking):
    table = render([("job", "value"), *((job, job / 7) for job in range(900))], "markdown")
    run = Tracking.of(tracking).curves()
    run.describe(table)
    note = client_of(store).get_run(run.id).data.tags[NOTE]
    *rows, blank, last = note.splitlines()
    assert 4900 < len(note) <= 5000 and not blank and "Cut short" in last
    assert rows == table.splitlines()[: len(rows)]
