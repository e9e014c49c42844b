import contextlib
import copy
from pathlib import Path
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from modelnb import InputError
from modelnb.notebook import file
from modelnb.notebook.cells import new_cell, new_notebook, ours
from modelnb.notebook.edits import Insert, Remove, Replace, SetMetadata, SetOutputs, apply

ids, sources = st.sampled_from("abc"), st.sampled_from(["1", "2"])
cells = st.builds(
    lambda role, id, source: new_cell(role, 1, source) | {"id": id}, st.sampled_from(["step", "plan"]), ids, sources
)
notebooks = st.lists(cells, unique_by=lambda cell: cell["id"]).map(lambda cells: new_notebook() | {"cells": cells})
edits = st.one_of(
    st.builds(Insert, cells, st.none() | ids),
    st.builds(Replace, ids, sources, sources),
    st.builds(SetOutputs, ids, sources, st.just([]), st.integers(1, 3)),
    st.builds(Remove, ids, sources),
    st.builds(SetMetadata, st.dictionaries(ids, st.none() | st.integers())),
)


@given(notebooks, st.lists(edits, max_size=8))
def test_twice_is_the_same_as_once(notebook, changes):
    for edit in changes:
        apply(notebook, [edit])
        once = copy.deepcopy(notebook)
        apply(notebook, [edit])
        assert notebook == once and len({cell["id"] for cell in notebook["cells"]}) == len(notebook["cells"])


@given(notebooks, edits)
def test_an_edit_does_what_it_says_and_nothing_else(notebook, edit):
    wanted = copy.deepcopy(notebook)
    places = {cell["id"]: place for place, cell in enumerate(wanted["cells"])}
    match edit:
        case SetMetadata(values):
            wanted["metadata"]["modelnb"] = {"format": 2} | {key: n for key, n in values.items() if n is not None}
        case Insert(cell, after):
            if cell["id"] not in places:
                wanted["cells"].insert(0 if after is None else places.get(after, len(places)) + 1, cell)
        case _ if edit.id not in places or (cell := wanted["cells"][places[edit.id]])["source"] != edit.expected:
            pass
        case Remove():
            wanted["cells"].remove(cell)
        case Replace():
            cell["source"] = edit.source
        case SetOutputs() if "outputs" in cell:
            cell["execution_count"] = edit.count
    apply(notebook, [edit])
    assert notebook == wanted


@given(notebooks, st.lists(edits, max_size=8))
def test_edits_give_one_valid_notebook_however_they_are_grouped_and_stay_as_they_were(notebook, changes):
    singly, before = copy.deepcopy(notebook), copy.deepcopy(changes)
    for edit in changes:
        apply(singly, [edit])
    apply(notebook, changes)
    assert changes == before and notebook == singly and None not in ours(notebook).values()
    assert file.parse(copy.deepcopy(notebook), "it") == notebook


@given(notebooks, st.lists(st.tuples(edits, st.booleans()), min_size=4, max_size=8))
def test_a_save_that_failed_is_made_good_by_the_next(notebook, changes):
    with mock.patch.object(file, "check_destination", return_value=copy.deepcopy(notebook)):
        saved = file.NotebookFile(Path("never written.ipynb"))
    for edit, fails in [*changes, (SetMetadata({}), False)]:
        apply(notebook, [edit])
        saved.edit([edit])
        failure = InputError("cannot-write", "") if fails else None
        with mock.patch.object(file, "write", side_effect=failure) as write, contextlib.suppress(InputError):
            saved.save()
    assert write.call_args.args[1] == notebook


def test_a_cell_that_someone_edited_is_left_alone():
    notebook, cell = new_notebook(), new_cell("step", 1, "theirs")
    id = cell["id"]
    apply(notebook, [Insert(cell, None), Replace(id, "ours", "new"), SetOutputs(id, "ours", [], 5), Remove(id, "ours")])
    assert notebook["cells"] == [cell]
