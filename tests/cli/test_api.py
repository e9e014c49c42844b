import pytest

import modelnb
from support import write_notebook


def test_a_refusal_by_the_system_is_one_of_our_errors(project):
    write_notebook("mine.ipynb", "1")
    with pytest.raises(modelnb.Error) as caught:
        modelnb.record("mine.ipynb", output="x" * 300 + ".ipynb")
    assert caught.value.code == "system" and isinstance(caught.value.__cause__, OSError)
