import copy

from hypothesis import given
from hypothesis import strategies as st

from modelnb.notebook.cells import new_cell, new_notebook
from modelnb.notebook.edits import Insert, Remove, Replace, SetMetadata, SetOutputs, apply

ids, sources = st.sampled_from("abc"), st.sampled_from(["1", "2"])
edits = st.one_of(
    st.builds(
        lambda id, source, after: Insert(new_cell("step", 1, source) | {"id": id}, after), ids, sources, st.none() | ids
    ),
    st.builds(Replace, ids, sources, sources),
    st.builds(SetOutputs, ids, sources, st.just([]), st.integers(1, 3)),
    st.builds(Remove, ids, sources),
    st.builds(SetMetadata, st.dictionaries(ids, st.none() | st.integers())),
)


@given(st.lists(edits, max_size=8))
def test_twice_is_the_same_as_once(changes):
    notebook = new_notebook()
    for edit in changes:
        apply(notebook, [edit])
        once = copy.deepcopy(notebook)
        apply(notebook, [edit])
        assert notebook == once and len({cell["id"] for cell in notebook["cells"]}) == len(notebook["cells"])


def test_a_cell_that_someone_edited_is_left_alone():
    notebook, cell = new_notebook(), new_cell("step", 1, "theirs")
    id = cell["id"]
    apply(notebook, [Insert(cell, None), Replace(id, "ours", "new"), SetOutputs(id, "ours", [], 5), Remove(id, "ours")])
    assert notebook["cells"] == [cell]
