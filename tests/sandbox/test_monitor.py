"""The monitor: secrets stay hidden for a program's whole life, uploads appear, and copies take repeated writes."""

import os
import re
import shlex
import socket
import stat
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb.sandbox import choose_tier
from modelnb.sandbox.files.names import is_hidden_name
from modelnb.sandbox.supervisor.monitor.operations import UNMONITORED
from sandbox.harness import ATTEMPTS, eventually, output, plant
from sandbox.test_files import reading, writing
from shortcuts import command_here
from support import answer, ask, python

SECRETS = [
    *(".env", "credentials.json", "prod.env", "server.pem", "Server.PEM", "tls.key", "id_rsa", "id_ed25519_work"),
    *("secrets.yaml", "db_password.txt", "client_secret_12.apps.json", "my-service-account.json", "api_key.txt"),
    *("token.json", "store.p12", "prod.env.bak", "credentials.json~", "credentials", "terraform.tfstate"),
    *("credentials (1).json", "kaggle(2).json", "secrets copy.toml", "#.env#", "#prod.env#"),
]
DATA = [
    *("keys.csv", "tokens.csv", "secret_santa.csv", "the_secret_garden.txt", "environment.yml", "id_rsa.pub"),
    *("dune.env.csv", "monkey.json", "teacher_credentials.csv", "keyboard.txt", "secrets.py", "token"),
]
# It waits until the test has changed the project, and then makes its attempts.
LATER = f"""
import os, time
open('outputs/started', 'w').close()
while not os.path.exists('outputs/go'):
    time.sleep(0.01)
{ATTEMPTS}"""


def test_which_names_are_hidden():
    assert [name for name in SECRETS + DATA if is_hidden_name(name)] == SECRETS


@given(st.text(st.characters(exclude_characters="/\0")))
def test_any_name_with_a_dot_before_or_a_key_s_type_after_is_hidden(name):
    assert is_hidden_name(f".{name}") and is_hidden_name(f"{name}.pem")


def succeeding_after(site, workspace, change, attempts):
    outputs = (workspace.view.place_of(site.project) if workspace.view else site.project) / "outputs"
    process = site.start(workspace, LATER, ascii({source: source for source in attempts}))
    eventually((outputs / "started").exists)
    change()
    merged = getattr(workspace.view, "merged", None)
    ((merged / "outputs" if merged else outputs) / "go").touch()
    return eval(output(process))


def test_secrets_that_are_saved_meanwhile_stay_hidden_and_uploads_appear(site):
    plant(site.project, ".env", "server.pem", "saved.csv", "granted.env", "plain/a")
    plant(site.outside, "read/a", "write/a")
    site.set(read=(site.outside / "read", site.project / "granted.env"), write=(site.outside / "write",))
    late = [".env.local", "plain/.env", "credentials.json", "new/.aws/config", "new/deep/prod.env"]
    granted = [site.outside / folder / name for folder in ("read", "write") for name in (".env", "a.pem")]

    def change():
        subprocess.run(["sed", "-i", "s/a/b/", ".env", "server.pem", "saved.csv", "granted.env"], cwd=site.project)
        plant(site.project, *late, *granted, "upload.csv", "new/deep/upload.csv", site.outside / "read/upload.csv")

    allowed = [
        *reading("upload.csv", "new/deep/upload.csv", site.outside / "read/upload.csv"),
        "assert read('saved.csv') == read('granted.env') == 'cbnary'",
        f"write(path := {str(site.outside / 'write/.own')!r}); read(path); os.rename(path, path + '.pem')",
    ]
    refused = [
        *reading(".env", "server.pem", *late, *granted, "/proc/self/cwd/.env.local", "plain/../.env.local"),
        *writing(site.outside / "write/.env"),
        "os.symlink(os.path.abspath('.env.local'), link := os.environ['TMPDIR'] + '/link'); read(link)",
        "os.symlink(f'/proc/self/fd/{os.open(\".env.local\", os.O_PATH)}', x := os.environ['TMPDIR'] + '/x'); read(x)",
        f"os.rename({str(site.outside / 'write/.env')!r}, {str(site.outside / 'write/shown')!r})",
        f"os.link({str(site.outside / 'write/a.pem')!r}, {str(site.outside / 'write/linked')!r})",
    ]
    with site.live() as workspace:
        assert succeeding_after(site, workspace, change, [*allowed, *refused]) == allowed


@pytest.mark.parametrize("writable", [False, True])
def test_the_flag_for_quick_imports_opens_no_secret(site, writable):
    site.set(write=(site.project,) if writable else ())
    attempts = [f"os.open('.env', {UNMONITORED})"]
    with site.live() as workspace:
        assert succeeding_after(site, workspace, lambda: plant(site.project, ".env"), attempts) == []


@pytest.mark.parametrize("overlay", [False, True])
def test_a_clean_run_hides_secrets_that_are_saved_meanwhile(site, overlay):
    plant(site.project, "a.csv", ".env", "credentials.json")
    attempts = reading("a.csv", ".env", "credentials.json", ".env.local", site.project / ".env.local")
    with site.scratch(writable=True, overlay=overlay and choose_tier(site.settings).overlays) as workspace:
        assert succeeding_after(site, workspace, lambda: plant(site.project, ".env.local"), attempts) == attempts[:1]


def test_a_project_s_own_programs_run(site):
    (site.project / "run.sh").write_text("#!/bin/sh\ncat a")
    (site.project / "run.sh").chmod(0o755)
    plant(site.project, "a", ".env")
    assert site.run("import os; os.system('./run.sh')") == "canary"


CHANGES = """
import multiprocessing, os, pathlib, shutil, sqlite3, subprocess, sys
os.chdir(sys.argv[1])
with open('log', 'a') as file:
    file.write('+row')
pathlib.Path('new/deep').mkdir(parents=True)
pathlib.Path('new/deep/draft').write_text('draft')
os.replace('new/deep/draft', 'replaced')
os.rename('renamed', 'new/renamed')
os.remove('removed')
shutil.rmtree('tree')
shutil.copy2('log', 'new/log')
os.truncate('short', 3)
shutil.copy2('new/log', 'new/again')
subprocess.run('mkdir made; cp same made/; cp same moved; mv moved kept/', shell=True, check=True)
for entry in os.scandir():
    os.close(os.open('.', os.O_RDONLY))
with multiprocessing.get_context('fork').Pool(2) as pool:
    print({len(names) for names in pool.map(os.listdir, ['.'] * 40, 1)})
with sqlite3.connect('db.sqlite') as db:
    db.execute('create table t as select 7')
print(sqlite3.connect('db.sqlite').execute('select * from t').fetchall(), os.path.exists('removed'))
for folder, inner, names in sorted(os.walk('.')):
    texts = [(name, open(f'{folder}/{name}').read()) for name in sorted(names) if name != 'db.sqlite']
    print(folder, sorted(inner), texts, [os.path.getsize(f'{folder}/{name}') for name in sorted(names)])
"""


def contents(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_ctime_ns) for path in folder.rglob("*")}


def test_a_run_that_only_checks_sees_its_changes_to_a_granted_folder_but_makes_none(site):
    plant(site.outside, "log", "replaced", "renamed", "removed", "short", "same", "kept/a", "tree/a", "tree/b/c")
    site.set(write=(site.outside,))
    before = contents(site.outside)
    with site.scratch() as workspace:
        on_copies = output(site.start(workspace, CHANGES, site.outside))
    assert contents(site.outside) == before
    with site.scratch(is_real=True) as workspace:
        assert output(site.start(workspace, CHANGES, site.outside)) == on_copies
    assert (site.outside / "log").read_text() == "canary+row"


def test_a_link_among_the_copies_leads_the_monitor_nowhere(site):
    plant(site.outside, "granted/a", "canary")
    site.set(write=(site.outside / "granted",))
    with site.scratch() as workspace:
        copies = workspace.monitor.copies / (site.outside / "granted").relative_to("/")
        copies.mkdir(parents=True)
        (copies / "file").symlink_to(site.outside / "canary")
        (copies / "folder").symlink_to(site.outside)
        os.mkfifo(copies / "fifo")
        paths = [site.outside / "granted" / name for name in ("file", "folder/canary", "folder/new")]
        attempts = [*reading(*paths), *writing(*paths, site.outside / "granted/fifo"), f"os.remove({str(paths[1])!r})"]
        assert site.succeeding(attempts, workspace) == set()
    assert sorted(os.listdir(site.outside)) == ["canary", "granted"]
    assert (site.outside / "canary").read_text() == "canary"


def test_a_recorded_file_is_shown_but_never_the_original_that_it_names(site):
    plant(site.outside, "canary")
    recorded = site.top / "recorded"
    recorded.write_text("recorded")
    with site.scratch() as workspace:
        workspace.substitute(site.outside / "canary", recorded)
        path, copy = str(site.outside / "canary"), f"{workspace.monitor.copies}{site.outside}/canary"
        allowed = [f"assert read({path!r}) == 'recorded' and os.path.getsize({path!r}) == 8", f"os.remove({copy!r})"]
        assert site.succeeding([*allowed, *reading(path), f"open({path!r}, 'r+')"], workspace) == set(allowed)


@pytest.mark.parametrize("tier", ["bubblewrap", "container"])
def test_a_socket_that_is_made_meanwhile_is_out_of_reach(site):
    if any("socket that is made" in gap for gap in choose_tier(site.settings).gaps):
        pytest.skip("this Linux can't refuse it, and `doctor` says so")
    with socket.socket(socket.AF_UNIX) as listener, site.live() as workspace:

        def listen():
            listener.bind(str(site.project / "late"))
            listener.listen()

        assert succeeding_after(site, workspace, listen, ["socket.socket(AF_UNIX).connect('late')"]) == []
        assert stat.S_ISSOCK((site.project / "late").stat().st_mode)


def test_modes_and_times_can_be_set_where_code_may_write(site):
    plant(site.outside, "canary")
    site.run("""
        import os
        with open('outputs/a', 'w') as file:
            os.fchmod(file.fileno(), 0o640)
        os.mkdir('outputs/b'); os.chmod('outputs/b', 0o700); os.utime('outputs/a', (5, 7))
    """)
    a, b = (site.project / "outputs" / name for name in "ab")
    assert (stat.S_IMODE(a.stat().st_mode), a.stat().st_mtime, stat.S_IMODE(b.stat().st_mode)) == (0o640, 7, 0o700)
    link = f"os.symlink({str(site.outside / 'canary')!r}, link := os.environ['TMPDIR'] + '/link')"
    assert site.succeeding([f"{link}; os.chmod(link, 0o777)", "os.utime(os.environ['TMPDIR'] + '/link')"]) == set()


def test_keys_are_not_named_to_the_model_and_a_grant_shows_them(project):
    for name in ("sales.csv", "credentials.json", "prod.env"):
        (project / name).write_text("canary")
    step = "text = open('prod.env').read()"
    *_, sent = ask([python(step), python("text = str(6 * 7)"), answer("{{ text }}")], output="a.ipynb", proof="never")
    assert "sales.csv" in sent[1] and "credentials.json" not in str(sent) and "canary" not in str(sent)
    assert (
        command_here(*shlex.split(re.search(r"modelnb (allow --read \S+ --folder \S+)", str(sent[3]))[1])).returncode
        == 0
    )
    result, *_ = ask([python(step), answer("{{ text }}")])
    assert (result.answer, result.verdict) == ("canary", "reproduced")


@pytest.mark.parametrize("clean", [False, True])
def test_odd_paths_mean_what_they_do_without_a_monitor(site, clean):
    plant(site.project, "users", "package/credentials/__init__.py", "secrets/a")
    (site.project / "users (deleted)").write_text("other")
    (site.project / "large").write_bytes(bytes(5 * 10**6))
    allowed = [
        "assert read('users (deleted)') == 'other' and not os.path.exists('')",
        "read('package/credentials/__init__.py')",
        "assert os.system('sort /dev/stdin < users > outputs/a && tar cf outputs/b large && cp -r large outputs') == 0",
    ]
    with site.scratch() if clean else site.live() as workspace:
        assert site.succeeding([*allowed, *reading("secrets/a")], workspace) == set(allowed)


def test_a_log_that_can_t_be_written_breaks_no_read_and_is_known_to_be_incomplete(site):
    plant(site.project, "a")
    with site.live() as workspace:
        read_only = os.open(workspace.own / "monitor.log", os.O_RDONLY)
        os.dup2(read_only, workspace.monitor.log)
        os.close(read_only)
        assert site.succeeding(reading("a"), workspace) and workspace.monitor.written() is None
