import pytest

import modelnb
from support import all_ended, descendants
from sweeps import sales_report


@pytest.mark.xdist_group("sales report")
def test_the_form_reruns_the_notebook_and_shows_its_answer_and_plot(sales, tmp_path):
    before, form = set(descendants()), modelnb.form(sales_report(tmp_path))
    assert {name: field.value for name, field in form.fields.items()} == {"data_path": "sales.csv", "region": "EMEA"}
    form.fields["region"].value = "APAC"
    form.button.click()
    plot, answer = (output["data"] for output in form.output.outputs)
    assert "image/png" in plot and answer["text/markdown"].startswith("Toys: 99")
    form.fields["data_path"].value = "<img src=x>"
    assert form.run().status == "failed" and not form.output.outputs
    assert "&lt;img src=x&gt;" in form.children[-2].children[1].value
    form.close()
    assert all_ended(set(descendants()) - before)
