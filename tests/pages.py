"""The extension's side of its protocol, for tests of the kernel that need no browser."""

import json
import uuid

import nbformat

import modelnb
from modelnb.notebook import edits, file

_EDITS = {"insert": edits.Insert, "replace": edits.Replace, "remove": edits.Remove, "metadata": edits.SetMetadata}
_OUTPUTS = ("stream", "display_data", "execute_result", "error")


class Page:
    """The notebook at `path` under the server's `root`, open on the kernel `client`."""

    def __init__(self, client, root, path, **hello):
        self.client, self.root, self.id = client, root, uuid.uuid4().hex
        self.notebook = file.read(root / path)
        # The dialogs so far, and the answer to the next.
        self.dialogs, self.accepts = [], True
        self._read = len(client.published)
        self.greet(path, **hello)

    def greet(self, path, **hello):
        self.path = path
        data = {"type": "hello", "path": path, "applied": None, **hello}
        self.client.post("comm_open", {"comm_id": self.id, "target_name": "modelnb", "data": data})

    def send(self, type, **values):
        self.client.post("comm_msg", {"comm_id": self.id, "data": {"type": type, **values}})

    def receive(self, type, condition=lambda message: True):
        """Serve the kernel's messages up to the next one of this type, and return that."""
        while True:
            if self._read == len(self.client.published):
                self.client.published.append(self.client.client.get_iopub_msg(timeout=90))
            content = self.client.published[self._read]["content"]
            self._read += 1
            if content.get("comm_id") == self.id:
                self._serve(message := content["data"])
                if message["type"] == type and condition(message):
                    return message

    def cell(self, start):
        return next(cell for cell in self.notebook["cells"] if cell["source"].startswith(start))

    def start(self, cell):
        return self.client.send(cell["source"], {"cellId": cell["id"]})

    def finish(self, cell, request):
        done = self.client.finish(request)
        outputs = [nbformat.v4.output_from_msg(each) for each in done.published if each["msg_type"] in _OUTPUTS]
        cell.update(outputs=json.loads(json.dumps(outputs)), execution_count=done.reply["content"]["execution_count"])

    def run_all(self):
        for cell in self.notebook["cells"]:
            if cell["cell_type"] == "code":
                self.finish(cell, self.start(cell))

    def ask(self, cell):
        """Run a question's cell, and return the verdict of its turn."""
        self.start(cell)
        self.receive("turn", lambda turn: turn["state"] == "ended")
        return self.verify(auto=True)

    def verify(self, auto=False):
        self.send("verify", notebook=self.notebook, auto=auto)
        return self.receive("verdict", lambda verdict: verdict["verdict"] != "running")

    def watch(self):
        self.send("watch", notebook=self.notebook)

    def replay(self):
        """Save the notebook, and return the verdict of `replay`."""
        (self.root / self.path).write_text(json.dumps(self.notebook))
        return modelnb.replay(self.root / self.path).verdict

    def _serve(self, message):
        match message:
            case {"type": "edits"}:
                for edit in message["edits"]:
                    self._apply(**edit)
            case {"type": "run"}:
                cell = next(each for each in self.notebook["cells"] if each["id"] == message["cell"])
                self.client.send(cell["source"], {"cellId": cell["id"], "modelnb_claim": True})
            case {"type": "request", "kind": "snapshot"}:
                self.send("response", id=message["id"], value={"notebook": self.notebook, "approve": False})
            case {"type": "request", "kind": "approval"}:
                self.dialogs.append(message["code"])
                self.send("response", id=message["id"], value={"decision": "run" if self.accepts else "reject"})
            case {"type": "request", "kind": "confirm"}:
                self.dialogs.append(message["text"])
                self.send("response", id=message["id"], value=self.accepts)

    def _apply(self, op, claimed=None, **values):
        cells = {cell["id"]: cell for cell in self.notebook["cells"]}
        if op == "convert":
            self.notebook["cells"][list(cells).index(values["cell"]["id"])] = values["cell"]
        elif op != "cell_metadata":
            if "expected" in values and values["expected"] is None and values["id"] in cells:
                values["expected"] = cells[values["id"]]["source"]
            edits.apply(self.notebook, [_EDITS.get(op, edits.SetOutputs)(**values)])
