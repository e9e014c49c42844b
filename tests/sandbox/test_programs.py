"""Ordinary work must still be possible."""

import os

import pytest

from modelnb.sandbox import choose_tier
from sandbox.harness import TIERS, on_old_kernels_too, output, plant


@on_old_kernels_too
def test_the_shell_and_its_tools(site):
    plant(site.project, "a.txt", ".env")
    script = """set -e
        cp -p a.txt outputs/b.txt; touch outputs/c; mv outputs/c "$(mktemp -d)"
        cat <(sort outputs/b.txt) | awk '{print toupper($0)}' > /dev/stdout
        find . -name '*.txt' -type f | wc -l; yes | head -1
    """
    with site.live() as workspace:
        assert output(site.start_program(workspace, ["bash", "-c", script])) == "CANARY\n2\ny\n"


@on_old_kernels_too
def test_the_standard_library(site):
    plant(site.project, "a.txt")
    code = """
        import asyncio, multiprocessing, os, shutil, sqlite3
        shutil.copy2("a.txt", "outputs/b.txt")
        sqlite3.connect("outputs/db").execute("create table t (a)")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(abs, [-1, -2]), asyncio.run(asyncio.to_thread(abs, -3)))
        given = os.environ.get("MODELNB_PTY")
        master, slave = map(int, given.split(",")) if given else os.openpty()
        os.write(slave, b"typed")
        print(os.isatty(slave), os.read(master, 5))
    """
    assert site.run(code) == "[1, 2] 3\nTrue b'typed'\n"


@on_old_kernels_too
def test_own_unix_sockets_work_unless_a_gap_says_otherwise(site):
    attempt = """
        server = socket.socket(AF_UNIX); server.bind(os.environ["TMPDIR"] + "/s"); server.listen()
        socket.socket(AF_UNIX).connect(server.getsockname())
    """
    is_stated = any("forkserver" in gap for gap in choose_tier(site.settings).gaps)
    assert site.succeeding({"connect": f"if True:{attempt}"}) == (set() if is_stated else {"connect"})


@pytest.mark.parametrize(("uid", "tier"), [(os.getuid(), tier) for tier in TIERS])
def test_the_data_libraries(site):
    (site.project / "a.csv").write_text("n\n1\n2\n")
    code = """
        import site; site.main()
        import duckdb, pandas
        table = pandas.read_csv("a.csv")
        table.plot().figure.savefig("outputs/plot.png")
        print("sum", duckdb.sql("select sum(n) from 'a.csv'").fetchall()[0][0])
    """
    assert site.run(code).endswith("sum 3\n")
    assert (site.project / "outputs/plot.png").read_bytes().startswith(b"\x89PNG")
