import base64
import io

import pytest
from matplotlib.figure import Figure

from modelnb.report.same_figure import repeated


def drawn(kind, values, **options):
    figure = Figure()
    getattr(figure.subplots(), kind)(range(len(values)), values)
    # Only a tight box has room for this.
    figure.axes[0].set_xlabel("a label", labelpad=60)
    figure.savefig(content := io.BytesIO(), format="png", **options)
    return {"data": {"image/png": base64.b64encode(content.getvalue()).decode()}}


@pytest.mark.parametrize("kind", ["bar", "plot", "scatter"])
def test_a_figure_is_known_at_another_size_but_not_with_other_values(kind):
    values = [3, 1, 4, 1, 5, 9, 2, 6]
    same, other = (drawn(kind, each, bbox_inches="tight") for each in (values, [*values[:-1], 4]))
    saved = drawn(kind, values, dpi=150)
    assert repeated([saved], [other, same]) == [same]
    assert repeated([saved], [other, {"data": {"image/png": "AAAA"}}]) == []
