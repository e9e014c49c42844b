import pytest


@pytest.mark.parametrize(
    ("field", "is_asked"),
    [
        ("a + 1:.2f", False),
        ("rows[0] if a > 0 else rows[-1].real", False),
        ("open('outputs/ran', 'w')", True),
        ("(b := 5)", True),
        ("[each for each in rows]", True),
        ("a in rows", True),
        ("rows[a]", True),
    ],
)
def test_in_approval_mode_a_field_that_can_have_an_effect_is_approved(shared, field, is_asked):
    asked = []
    with shared.turn(each_step=True, cells=["a, rows = 1, [5, 6]"], approve=asked.append) as submit:
        observation = submit("answer", f"{{{{ {field} }}}}")
    assert (observation.kind, len(asked)) == (("refused", 1) if is_asked else ("ended", 0))
    assert not (shared.folder / "outputs/ran").exists()
