import contextlib
import itertools
import json
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from modelnb import Error, trace
from modelnb.config import load_settings
from modelnb.file_door import ask
from modelnb.model import choose_endpoint

from . import scoring
from .metering import Metered

LEVELS = ("easy", "medium", "hard")


def chosen(options):
    lines = (options.folder / "questions.jsonl").read_text().splitlines()
    questions = [{"id": number, **json.loads(line)} for number, line in enumerate(lines) if line.strip()]
    for level in options.level or LEVELS:
        yield from evenly_spaced([each for each in questions if each["level"] == level], options.sample)


def evenly_spaced(part, sample):
    count = min(sample or len(part), len(part))
    return [part[place * len(part) // count] for place in range(count)]


async def answer(question, tables, settings, model, keep_as):
    text = "\n".join(question[key] for key in ("question", "constraints", "format"))
    return await ask_once(text, [tables / question["file_name"]], settings, model, keep_as)


def scored(row, question):
    return row | {
        "strict": scoring.strict(row["answer"], question["answers"]),
        "lenient": scoring.lenient(row["answer"], question["answers"]),
    }


async def ask_once(text, files, settings, model, keep_as):
    """Ask in a new folder with copies of the files, keep the notebook, and return how it went."""
    row = {"status": "error", "answer": None, "verdict": None, "unsupported": [], "steps": 0}
    before, saved, started, events = model.usage, model.saved_seconds, time.monotonic(), []
    with tempfile.TemporaryDirectory() as folder:
        data, path = [Path(shutil.copy(each, folder)) for each in files], Path(folder, "answer.ipynb")
        try:
            result = await ask(text, data, path, settings, model=model)
            if result.status == "interrupted":
                raise KeyboardInterrupt
            row = {key: getattr(result, key) for key in ("status", "answer", "verdict", "reason")}
            row |= {"unsupported": result.unsupported_numbers, "steps": result.steps + result.attempts}
        except Error as error:
            if error.code not in ("model-reply", "context-overflow") and error.exit_code == 3:
                raise
            row["error"] = error.message
        if path.exists():
            shutil.copy(path, keep_as)
            events = trace.read(json.loads(path.read_text())["metadata"]["modelnb"]["turns"][-1]["trace"])
    outcomes = [event["outcome"] for event in events if event["kind"] in ("step", "refusal")]
    return row | {
        "failed": outcomes.count("failed"),
        "invalid": outcomes.count("invalid") + outcomes.count("repeated"),
        "refused": outcomes.count("sandbox"),
        "prompt_tokens": model.usage.prompt_tokens - before.prompt_tokens,
        "tokens": model.usage.total_tokens - before.total_tokens,
        "seconds": round(time.monotonic() - started + model.saved_seconds - saved, 1),
    }


async def main(options):
    """Modes take turns at each question, so that a local server reads their shared prompt once."""
    name = options.model or load_settings().model or "local"
    runs = {
        mode: load_settings(model=name, mode=[] if mode == "plain" else mode, cell_timeout=60)
        for mode in options.mode or ["plain"]
    }
    rows, first = defaultdict(list), next(iter(runs.values()))
    async with contextlib.aclosing(Metered(choose_endpoint(first), first, options.results / "replies")) as model:
        for model.repeat, question, mode in itertools.product(range(options.k or 1), chosen(options), runs):
            folder = options.results / f"{options.name or name.replace('/', '_')}-{mode}"
            folder.mkdir(parents=True, exist_ok=True)
            kept = folder / f"{question['id']}-{model.repeat}.json"
            if not kept.exists():
                row = await answer(question, options.folder / "tables", runs[mode], model, kept.with_suffix(".ipynb"))
                kept.write_text(json.dumps({"id": question["id"], "level": question["level"], **row}))
                print(question["id"], mode, row["status"], f"{row['seconds']:.0f} s", flush=True)
            rows[mode].append(scored(json.loads(kept.read_text()), question))
    for mode, found in rows.items():
        print(f"\n{name}, {mode}\n\n{scoring.report(found)}")
