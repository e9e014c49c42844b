"""A real PostgreSQL on loopback, which asks for a password."""

import glob
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import psycopg

PASSWORD = "tr0ub4dor &/@'x%zebra"
_FOUND = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
PROGRAMS = Path(_FOUND).resolve().parent if _FOUND else None
MISSING = "PostgreSQL is not installed (Debian: apt-get install postgresql)"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    """`admin` is a superuser. `analyst` is none, but may write, so that only the tool stands in a write's way."""

    def __enter__(self):
        # Not under pytest's folder, which another user can't enter.
        self.folder = Path(tempfile.mkdtemp(prefix="modelnb-postgres-"))
        self.port, self.process, self._as = free_port(), None, {"cwd": self.folder}
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            user = pwd.getpwnam("nobody")
            self._as |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, user.pw_uid, user.pw_gid)
        try:
            self._create()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def _create(self):
        options = ["-U", "admin", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([PROGRAMS / "initdb", "-D", "data", *options], check=True, stdout=subprocess.DEVNULL, **self._as)
        self.start()
        self.run(f"create role analyst login password $${PASSWORD}$$ in role pg_read_all_data, pg_write_all_data")
        self.run("grant create on schema public to analyst")

    def start(self):
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", "fsync=off"]
        command = [PROGRAMS / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self._as)
        deadline = time.monotonic() + 60
        while True:
            try:
                return self.connect().close()
            except psycopg.OperationalError:
                assert self.process.poll() is None and time.monotonic() < deadline, (self.folder / "log").read_text()
                time.sleep(0.02)

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait(60)
            self.process = None

    def url(self, user="analyst", password=PASSWORD):
        secret = f":{quote(password, safe='')}" if password else ""
        return f"postgresql://{user}{secret}@127.0.0.1:{self.port}/postgres"

    def connect(self, user="admin"):
        return psycopg.connect(self.url(user), autocommit=True)

    def run(self, statements):
        with self.connect() as connection:
            cursor = connection.execute(statements)
            return cursor.fetchall() if cursor.description else None
