"""One part of the soak: its seeded faults, its counts and its complaints."""

import contextlib
import itertools
import random
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

import psutil

from support import BIN

from . import checks, processes

SIGNALS = ("SIGKILL", "SIGTERM", "SIGINT")
PATIENCE = 600


@dataclass(frozen=True)
class Fault:
    """It strikes `delay` seconds after the work has reached `stage`. `share` settles its details."""

    kind: str
    stage: int
    delay: float
    share: float


class Trial:
    def __init__(self, seed, top, disk):
        self.random = random.Random(seed)
        self.top = top
        self.counts = Counter()
        self.problems = []
        self.model = None
        self._disk = disk
        self._after_kill = False
        self._samples = defaultdict(lambda: defaultdict(list))

    def kinds(self, *kinds):
        """Endless, in shuffled rounds, so that a short run meets each kind too."""
        kinds = [kind for kind in kinds if kind != "full disk" or self._disk]
        return itertools.chain.from_iterable(self.random.sample(kinds, len(kinds)) for _ in itertools.count())

    def fault(self, kind, stage, longest):
        """Short delays are as likely as long ones, since much happens right after a stage is reached."""
        return Fault(kind, stage, longest * 0.01 ** self.random.random(), self.random.random())

    @contextlib.contextmanager
    def striking(self, fault, host, stage):
        """`stage()` says how far the work in the block has come. What is broken is mended at the block's end."""
        over = threading.Event()

        def strike():
            while stage() < fault.stage and not over.wait(0.005):
                pass
            if not over.wait(fault.delay):
                self.strike(fault, host, over)

        thread = threading.Thread(target=strike if fault else None)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def strike(self, fault, host, over=None):
        """Only a fault that finds its victim is counted."""
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            self._strike(fault, host, over)
            self.counts[f"fault: {fault.kind}"] += 1
            return True
        return False

    def _strike(self, fault, host, over):
        if fault.kind in SIGNALS:
            host.send_signal(getattr(signal, fault.kind))
        elif fault.kind == "subkernel killed":
            victims = processes.sandboxed(host.pid)
            # Half of the time the newest, which runs the code; else any link of the chain.
            victims[min(int(2 * fault.share * len(victims)), len(victims) - 1)].kill()
        elif fault.kind == "model server killed":
            self.model.kill()
            # Mostly the client's retries outlast it.
            over.wait(PATIENCE if fault.share > 0.75 else fault.share)
            self.model.start()
        else:
            self._disk.fill(int(fault.share**3 * 16), entries=int(fault.share * 1000) % 3 == 0)
            over.wait(5)
            self._disk.empty()

    def command(self, words, fault=None, stage=lambda: 0, watch=lambda host: None):
        """Returns the exit code and stdout, once all that the command started has ended."""
        first_stage = stage()
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
            with subprocess.Popen(
                [BIN / "modelnb", *words], stdin=subprocess.DEVNULL, stdout=out, stderr=log, preexec_fn=_heed_sigint
            ) as process:
                host, seen, since = psutil.Process(process.pid), None, time.monotonic()
                with self.striking(fault, host, stage):
                    while process.poll() is None:
                        if seen != (seen := stage()):
                            since = time.monotonic()
                            watch(host)
                        elif time.monotonic() - since > PATIENCE:
                            self.complain(fault, [f"`modelnb {words[0]}` hangs"])
                            process.kill()
                        time.sleep(0.05)
            out.seek(0), log.seek(0)
            printed, said = out.read(), log.read()
        # Before our first line of code has run, Python answers SIGINT in its own way.
        crashed = ("Traceback (most recent" in said and "in main\n" in said) or "Exception ignored" in said
        expected = {0, 1, 2, 3, 130, *(-getattr(signal, name) for name in SIGNALS if fault and fault.kind == name)}
        if crashed or process.returncode not in expected or (process.returncode and not fault):
            self.complain(fault, [f"`modelnb {words[0]}` exited with {process.returncode}:\n{said[-1500:]}"])
        why = re.search(r'"error": {"code": "([\w-]+)"', printed)
        self.counts[f"exit code {process.returncode}" + (f", {why[1]}" if why else "")] += 1
        # One that is stopped as it starts has not come to what an earlier one left.
        stopped_early = process.returncode != 0 and fault is not None and fault.stage <= first_stage
        self._after_kill = process.returncode < 0 or (self._after_kill and stopped_early)
        self.check_left(fault, files=not self._after_kill)
        return process.returncode, printed

    def check_left(self, when, *, files=True):
        """A killed command can't tidy up, so its files are looked for after the next one."""
        left = processes.left(but=[self.model.process.pid] if self.model else [])
        self.complain(when, (f"process {each.pid} is left: {processes.words_of(each)[:200]}" for each in left))
        if files and not processes.kept():
            self.complain(when, checks.leftovers(self.top))

    def sample(self, name, process):
        with contextlib.suppress(psutil.Error):
            if size := process.memory_info().rss:
                self._samples[name][process.pid].append((size / 10**6, process.num_fds()))

    def check_flat(self, name):
        """Over the life of one process, the longest, since a restart would hide a leak."""
        samples = max(self._samples[name].values(), key=len, default=[])
        if len(samples) < 20:
            print(f"  memory of {name}: NOT CHECKED, too short a run")
            return
        sizes, descriptors = zip(*samples, strict=True)
        # Many files are open for a moment; a leak raises the floor.
        descriptors = [min(descriptors[max(0, place - 4) : place + 1]) for place in range(len(descriptors))]
        figures = (*checks.early_and_late(sizes), *checks.early_and_late(descriptors), len(samples))
        print("  {}: {:.1f} MB early, {:.1f} late; {:g} open files, then {:g}; {} samples".format(name, *figures))
        self.complain("at the end", checks.growth(f"the memory of {name} (MB)", sizes))
        self.complain("at the end", checks.growth(f"the open files of {name}", descriptors, slack=10))

    def complain(self, when, problems):
        for problem in problems:
            if problem not in self.problems:
                self.problems.append(problem)
                print(f"  PROBLEM ({when or 'no fault'}): {problem}", flush=True)

    def report(self, seconds):
        for name, count in sorted(self.counts.items()):
            print(f"  {name}: {count}")
        print(f"  {len(self.problems)} problems in {seconds:.0f} s", flush=True)


def _heed_sigint():
    """A shell's background job, and all that it starts, ignores it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
