"""Many turns in one kernel. The client keeps the outputs, as a front end would, and `expand` makes cells of them."""

import contextlib
import os

import nbformat
import psutil

from kernels import kernel
from modelnb.notebook.questions import TURN_TYPE
from support import read, write_notebook

from . import checks, processes
from .model import STEPS, ModelProcess, question, right_answer

FAULT_EVERY, PROOF_EVERY = 3, 20


def soak(trial, options):
    cells = []
    with contextlib.closing(ModelProcess()) as trial.model:
        os.environ.update(MODELNB_MODEL="scripted", MODELNB_BASE_URL=trial.model.url)
        with kernel() as client:
            relay = psutil.Process(client.pid)
            for turn, fault in enumerate(_faults(trial, options.turns), 1):
                cells.append(_turn(trial, client, relay, turn, fault))
                trial.sample("the relay", relay)
                for newest in processes.sandboxed(relay.pid)[-1:]:
                    trial.sample("the subkernel", newest)
    trial.check_left("at the end")
    trial.check_flat("the relay")
    trial.check_flat("the subkernel")
    trial.counts["finished steps"] = len(trial.model.finished)
    path = write_notebook("report.ipynb", *(cell for cell in cells if cell.outputs))
    trial.command(["expand", path])
    trial.complain("at the end", list(checks.damage(path)) or checks.lost_steps(read(path), trial.model.finished))


def _faults(trial, turns):
    """The subkernel is spared in the last third, so that one lives long enough to show a leak."""
    harmless = ("model server killed", "full disk", "SIGINT")
    early, late = trial.kinds(*harmless, "subkernel killed", "subkernel killed"), trial.kinds(*harmless)
    for turn in range(1, turns + 1):
        if 1 < turn < turns and trial.random.randrange(FAULT_EVERY) == 0:
            kind = next(early if turn < turns * 2 / 3 else late)
            yield trial.fault(kind, trial.random.randint(0, STEPS + 1), 0.1)
        else:
            yield None


def _turn(trial, client, relay, turn, fault):
    model, before, proved = trial.model, trial.model.requests, turn % PROOF_EVERY == 0
    source = f"%%ask --proof {'always' if proved else 'never'}\n{question(turn)}"
    client.published.clear()
    with trial.striking(fault, relay, lambda: model.requests - before):
        exchange = client.finish(request := client.send(source, {"cellId": f"turn-{turn}"}))
        footers = [each["data"] for each in exchange.of("display_data") if TURN_TYPE in each["data"]]
        # A turn that broke off has a footer, but no proof.
        if proved and exchange.status == "ok":
            footers.append(client.wait_for(lambda message: _is_verdict(message, request))["content"]["data"])
    answered = exchange.status == "ok" and right_answer(turn) in exchange.text
    trial.counts.update({"turns": 1, "turns answered": answered, "proofs": proved})
    excused = fault and exchange.reply["content"].get("ename") not in (None, "InternalError")
    if not (answered or excused):
        trial.complain(fault, [f"turn {turn} ended with: {exchange.text[-1000:]}"])
    elif proved and not fault and not footers[-1]["text/plain"].startswith("reproduced"):
        trial.complain(fault, [f"the proof of turn {turn} says: {footers[-1]['text/plain']}"])
    outputs = [nbformat.v4.new_output("display_data", data) for data in footers[-1:]]
    return nbformat.v4.new_code_cell(source, outputs=outputs)


def _is_verdict(message, request):
    data = message["content"].get("data", {}) if message["parent_header"].get("msg_id") == request else {}
    return message["msg_type"] == "update_display_data" and TURN_TYPE in data and "Proving" not in data["text/plain"]
