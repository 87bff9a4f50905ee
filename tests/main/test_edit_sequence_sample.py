"""A sample of tests/faults: however a project is edited, a run removes only what it may."""

from edit_model.sequence import play

# Between them: both ways to run, each kind of edit, a rollback, lost records and killed workers.
SEEDS = (7, 11, 14)


def test_a_few_edit_sequences_lose_nothing_that_is_wanted_foreign_or_data(tmp_path, request):
    play(SEEDS, tmp_path, request)
