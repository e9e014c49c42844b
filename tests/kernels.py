"""A real Jupyter client on a real kernel."""

import contextlib
import json
import os
import sys
from dataclasses import dataclass, field

import pytest
from jupyter_client.manager import KernelManager

TIMEOUT = 90


@dataclass
class Exchange:
    """A request's reply, and what was published for it up to its idle status."""

    reply: dict
    published: list = field(default_factory=list)

    @property
    def status(self):
        return self.reply["content"]["status"]

    def of(self, *types):
        return [message["content"] for message in self.published if message["msg_type"] in types]

    @property
    def text(self):
        """Streams, results, displays and errors, in order."""
        parts = []
        for content in self.of("stream", "execute_result", "display_data", "update_display_data", "error"):
            if "data" in content:
                parts.append(content["data"].get("text/plain", "") + "\n")
            else:
                parts.append(content["text"] if "text" in content else "\n".join(content["traceback"]) + "\n")
        return "".join(parts).strip()


class Kernel:
    """`published` keeps every iopub message that has been read, whatever its parent."""

    def __init__(self, manager):
        self.manager = manager
        self.client = manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(TIMEOUT)
        self.published = []
        self._replies = {}

    @property
    def pid(self):
        return self.manager.provisioner.pid

    def send(self, code, metadata=None, header=None, **content):
        """Like JupyterLab, this allows stdin. Returns the request's id."""
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": True, **content}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        message["header"].update(header or {})
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def post(self, type, content, channel="shell", header=None, buffers=None):
        """Send any message. Returns its id."""
        message = self.client.session.msg(type, content)
        message["header"].update(header or {})
        self.client.session.send(getattr(self.client, f"{channel}_channel").socket, message, buffers=buffers)
        return message["header"]["msg_id"]

    def request(self, type, header=None, **content):
        """The content of the reply to a request on the shell channel."""
        return self.finish(self.post(type, content, header=header)).reply["content"]

    def control(self, type, **content):
        request = self.post(type, content, "control")
        while (reply := self.client.get_control_msg(timeout=TIMEOUT))["parent_header"]["msg_id"] != request:
            pass
        return reply["content"]

    def caught_up(self):
        """Returns once the relay has read all that was sent on the shell channel, even while a cell runs."""
        self.request("kernel_info_request")

    def wait_for_text(self, text, request):
        def shows(message):
            return message["parent_header"].get("msg_id") == request and text in message["content"].get("text", "")

        self.wait_for(shows)

    def run(self, code, metadata=None, **content):
        return self.finish(self.send(code, metadata, **content))

    def finish(self, request):
        self.wait_for(lambda message: is_idle(message, request))
        while request not in self._replies:
            reply = self.client.get_shell_msg(timeout=TIMEOUT)
            self._replies[reply["parent_header"]["msg_id"]] = reply
        own = [message for message in self.published if message["parent_header"].get("msg_id") == request]
        return Exchange(self._replies.pop(request), own)

    def wait_for(self, condition):
        """The first published message for which `condition` holds, among those read and those to come."""
        if found := next(filter(condition, self.published), None):
            return found
        while True:
            self.published.append(message := self.client.get_iopub_msg(timeout=TIMEOUT))
            if condition(message):
                return message

    def prompt(self):
        return self.client.get_stdin_msg(timeout=TIMEOUT)["content"]["prompt"]


def is_idle(message, request):
    return message["parent_header"].get("msg_id") == request and message["content"].get("execution_state") == "idle"


@contextlib.contextmanager
def kernel(name="modelnb", cwd=None, **options):
    manager = KernelManager(kernel_name=name, **options)
    # Under this variable, a stock kernel stops capturing what C code and subprocesses print.
    variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    manager.start_kernel(extra_arguments=["--log-level=ERROR"], env=variables, cwd=cwd)
    try:
        started = Kernel(manager)
        try:
            yield started
        finally:
            started.client.stop_channels()
    finally:
        manager.shutdown_kernel()


@contextlib.contextmanager
def shared_kernel(tmp_path_factory, cache, **variables):
    """For a fixture of wider scope than `isolated_user`. The kernel's folder is `.folder`."""
    folder = tmp_path_factory.mktemp("project")
    variables |= {"XDG_CONFIG_HOME": tmp_path_factory.mktemp("config"), "XDG_CACHE_HOME": cache, "UV_OFFLINE": 1}
    variables.setdefault("MODELNB_KEEP_KERNELS", 0)
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name in list(os.environ):
                if name.startswith(("MODELNB_", "VIRTUAL_ENV", "CONDA_PREFIX")):
                    patch.delenv(name)
            for name, value in variables.items():
                patch.setenv(name, str(value))
            started = stack.enter_context(kernel(cwd=folder))
        started.folder = folder
        yield started


_WATCH_DOORS = """
import gc, runpy, sys, weakref
from modelnb.relay.door import KernelDoor
gc.disable()
log, start = open(sys.argv.pop(2), "a", buffering=1), KernelDoor.__init__
def watched(door, *arguments):
    print("made", file=log)
    weakref.finalize(door, print, "freed", file=log)
    start(door, *arguments)
KernelDoor.__init__ = watched
runpy.run_module("modelnb.relay", run_name="__main__")
"""


def count_doors(jupyter_path):
    """Install a `modelnb` kernel that has no garbage collector. Return a function that counts its living doors."""
    (folder := jupyter_path / "kernels/modelnb").mkdir(parents=True)
    log = folder / "log"
    argv = [sys.executable, "-P", "-c", _WATCH_DOORS, "{connection_file}", str(log)]
    (folder / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "modelnb", "language": "python"}))
    return lambda: log.read_text().count("made") - log.read_text().count("freed")
