import email
import tarfile
import zipfile

from packaging.requirements import Requirement

import modelnb

NAME = f"modelnb-{modelnb.__version__}"
PLACES = {
    "kernel/modelnb/": "modelnb/",
    "kernel/spec/": f"{NAME}.data/data/share/jupyter/kernels/modelnb/",
    "extension/bundle/": f"{NAME}.data/data/share/jupyter/labextensions/modelnb/",
}


def test_the_sdist_holds_the_tracked_files_and_no_other(built):
    with tarfile.open(built.sdist) as archive:
        names = {name.removeprefix(f"{NAME}/") for name in archive.getnames()}
    assert names == built.tracked | {"PKG-INFO"}


def test_the_wheel_holds_the_package_the_kernel_the_extension_and_the_licence(built):
    expected = {f"{NAME}.dist-info/{name}" for name in ("METADATA", "RECORD", "WHEEL", "entry_points.txt")}
    expected |= {f"{NAME}.dist-info/licenses/LICENSE", "modelnb/py.typed", "modelnb/notebook/schema.json"}
    for source, place in PLACES.items():
        expected |= {place + name.removeprefix(source) for name in built.tracked if name.startswith(source)}
    with zipfile.ZipFile(built.wheel) as archive:
        assert set(archive.namelist()) == expected


def test_no_extra_sends_an_installer_to_an_index_for_our_name(built):
    with zipfile.ZipFile(built.wheel) as archive:
        metadata = email.message_from_bytes(archive.read(f"{NAME}.dist-info/METADATA"))
    names = {Requirement(line).name for line in metadata.get_all("Requires-Dist")}
    assert "sqlglot" in names and "modelnb" not in names
