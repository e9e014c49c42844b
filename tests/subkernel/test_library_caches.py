import pytest

from modelnb.subkernel import library_caches
from support import shown, subkernel, synchronous


@pytest.mark.parametrize("library", ["matplotlib", "jedi"])
@synchronous
async def test_a_later_sandbox_gets_the_files_but_not_what_a_notebook_put_there(project, library):
    listing = f"import pathlib\nhome = pathlib.Path.home() / '.cache/{library}'\nprint(*home.rglob('*.*'))"
    async with subkernel(project) as first:
        await first.run(f"{listing}\nhome.mkdir(parents=True, exist_ok=True); (home / 'planted.txt').touch()")
        await library_caches.provide(library, first.setup, first.workspace)
    async with subkernel(project) as second:
        second.warm(library)
        files = shown((await second.run(listing)).outputs)
    assert ("fontlist" in files or ".pkl" in files) and "planted" not in files
