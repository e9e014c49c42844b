"""Outputs and files as real libraries make them."""

import base64
import gzip
import io
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin
from tqdm import tqdm

import modelnb
from modelnb.proof.compare import compare, compare_files, files, images, outputs_digest
from support import write_notebook


def shown(data):
    return [{"output_type": "display_data", "data": data, "metadata": {}}]


def displayed(value):
    return shown(DisplayFormatter().format(value)[0])


def saved(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


def table(amount=30.5):
    return pd.DataFrame({"units": [1, 2], "net amount": [1 / 3, amount]}, index=["APAC", "EMEA"])


def plot(format, height=0.5):
    figure = Figure(figsize=(3, 2))
    axes = figure.subplots()
    axes.imshow([[0, 1], [1, 0]])
    axes.scatter([0, 1], [0, 1], c=[1, 2], s=[9, 20])
    axes.plot([0, 1], [0, height], marker="o")
    return saved(figure.savefig, format=format)


def png(content):
    return shown({"image/png": base64.b64encode(content).decode()})


def zipped(content, year=2020):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.txt", (year, 1, 1, 0, 0, 0)), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def styler(number):
    return displayed(table(number).style.highlight_max())


def svg(number):
    return shown({"image/svg+xml": plot("svg", number / 10).decode()})


def estimator(number):
    return shown({"text/html": pytest.importorskip("sklearn.linear_model").Ridge(alpha=number)._repr_html_()})


def dataset(number):
    return displayed(pytest.importorskip("xarray").Dataset({"a": ("x", [1, number])}, coords={"x": [0, 1]}))


def chart(number):
    figure = pytest.importorskip("plotly.graph_objects").Figure({"type": "bar", "y": [1, number]})
    return shown({"text/html": figure.to_html(include_plotlyjs=False, full_html=False)})


def widget(number):
    return displayed(pytest.importorskip("ipywidgets").IntSlider(number))


def progress(number):
    file = io.StringIO()
    for _ in tqdm(range(number), file=file, mininterval=0, ncols=70):
        list(tqdm(range(50), file=file, mininterval=0, leave=False))
    return [{"output_type": "stream", "name": "stderr", "text": file.getvalue()}]


@pytest.mark.parametrize("make", [styler, svg, estimator, dataset, chart, widget, progress])
def test_only_the_content_counts(make):
    first, second = make(2), make(2)
    assert first != second
    assert compare(first, second).diff == ""
    assert outputs_digest(first) == outputs_digest(second)
    assert compare(first, make(3)).status == "differs"


def test_a_table_diff_names_row_and_column():
    assert "row EMEA, column net amount: 30.5" in compare(displayed(table()), displayed(table(31.5))).diff
    old, new = (shown({"text/plain": repr(table(amount))}) for amount in (30.5, 1031.5))
    assert "row EMEA, column net amount" in compare(old, new).diff
    assert "rows: 2 → 1" in compare(displayed(table()), displayed(table().head(1))).diff


def test_a_residue_that_reformats_its_column_is_close():
    assert compare(displayed(table(0.0)), displayed(table(1e-17))).status == "close"


def test_images_are_their_pixels():
    original = plot("png")
    image = Image.open(io.BytesIO(original)).convert("RGB")
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", "another")
    encoded_again = png(saved(image.save, format="png", compress_level=1, pnginfo=notes))
    assert compare(png(original), encoded_again).status == "same"
    assert outputs_digest(png(original)) == outputs_digest(encoded_again)
    assert compare(png(original), png(plot("png", 0.502))).status == "differs"
    for level, status in ((254, "close"), (240, "differs")):
        image.putpixel((0, 0), (level, 255, 255))
        assert compare(png(original), png(saved(image.save, format="png"))).status == status


def test_deep_pixels_and_later_frames_count():
    deep = [saved(Image.fromarray(np.full((2, 2), level, "uint16")).save, format="png") for level in (300, 900)]
    assert compare_files("a.png", *deep).status == "differs"
    first, *later = (Image.new("RGB", (2, 2), colour) for colour in ("red", "green", "blue"))
    films = [saved(first.save, format="gif", save_all=True, append_images=[frame]) for frame in later]
    assert compare_files("a.gif", *films).status == "differs"


def test_what_is_too_large_to_unpack_is_compared_as_bytes(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 99)
    monkeypatch.setattr(files, "MAX_BYTES", 99)
    pictures = [saved(Image.new("L", (10, 10)).save, format="png", compress_level=level) for level in (0, 9)]
    assert "bytes differ" in compare_files("a.png", *pictures).diff
    assert "bytes differ" in compare_files("a.zip", zipped("a" * 100), zipped("a" * 100, 2021)).diff
    assert "bytes differ" in compare_files("a.gz", *(gzip.compress(b"a" * 100, mtime=time) for time in (1, 2))).diff


def tarred(number, run):
    file, member = io.BytesIO(), tarfile.TarInfo("a.txt")
    member.size, member.mtime = len(repr(number)), run
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(repr(number).encode()))
    return file.getvalue()


def parquet(number, run):
    pytest.importorskip("pyarrow")
    return table(number).to_parquet(compression=["snappy", "gzip"][run])


def workbook(number, run):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append([number])
    book.properties.created = book.properties.created.replace(year=2020 + run, day=1)
    return saved(book.save)


FILES = {
    "a.csv": lambda number, run: table(number).to_csv(lineterminator=["\n", "\r\n"][run]).encode(),
    "a.json": lambda number, run: table(number).to_json(indent=run, double_precision=15).encode(),
    "a.html": lambda number, run: table(number).style.format(precision=15).to_html().encode(),
    "a.csv.gz": lambda number, run: gzip.compress(table(number).to_csv().encode(), mtime=run),
    "a.zip": lambda number, run: zipped(repr(number), 2020 + run),
    "a.npz": lambda number, run: saved([np.savez, np.savez_compressed][run], a=[number, np.nan]),
    "a.tgz": tarred,
    "a.parquet": parquet,
    "a.xlsx": workbook,
}


@pytest.mark.parametrize("name", FILES)
def test_written_files(name):
    make = FILES[name]
    old, again = make(0.51, 0), make(0.51, 1)
    assert old != again
    assert compare_files(name, old, again).status == "same"
    assert compare_files(name, old, make(0.51 + 1e-13, 1)).status == "close"
    assert compare_files(name, old, make(0.52, 1)).status == "differs"
    assert compare_files(name, old, old[: len(old) // 2]).status == "differs"


def test_a_log_file_that_differs_only_in_its_times_is_unchecked():
    first, later, other = (f"2024-01-02 10:00:0{at},123 INFO {rows} rows\n".encode() for at, rows in ("13", "23", "24"))
    assert compare_files("run.log", first, later).status == "unchecked"
    assert compare_files("run.log", first, other).status == "differs"
    assert compare_files("events.txt", first, later).status == "differs"


def test_a_csv_diff_names_row_and_column():
    old, new = (table(amount).to_csv().encode() for amount in (1.5, 2.5))
    assert compare_files("a.csv", old, new).diff == "row EMEA, column net amount: 1.5 → 2.5"


def test_importing_loads_nothing_heavy():
    code = "import sys, modelnb.proof.compare; print({'numpy', 'PIL', 'pandas', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120) == "set()\n"


def test_a_noisy_notebook_replays(project):
    path = write_notebook(
        "noisy.ipynb",
        "import tempfile, warnings\nwarnings.warn('careful')\nprint(tempfile.mkdtemp())\nobject()",
        "%time x = sum(range(1000))\n%timeit -n 2 -r 2 x + 1",
    )
    modelnb.record(path, output="recorded.ipynb")
    assert {cell.status for cell in modelnb.replay("recorded.ipynb").cells} == {"same"}
