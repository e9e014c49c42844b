"""The scripted model as a process, so that it can be killed. It is also the witness of finished steps."""

import re
import socket
import subprocess
import sys
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path

from scripted import ScriptedModel, _Handler

STEPS = 2
# It binds one name to new megabytes, so a snapshot that is never dropped shows in the memory.
_STEP = """Step {step}.
```python
import random
heap = [str(number) for number in range(30_000)]
part{step} = {turn} * {step} + {attempt} * 0
with open("outputs/last.txt", "w") as file:
    file.write(str(random.random()))
print("finished", "{turn}.{step}")
```"""
_ANSWER = "```answer\nThe sum is {{{{ part1 + part2 + 0 * {attempt} }}}}.\n```"


def question(turn):
    return f"What is the sum of turn {turn}?"


def right_answer(turn):
    return f"The sum is {3 * turn}."


def step_in(source):
    found = re.search(r'print\("finished", "(\d+)\.(\d+)"\)', source)
    return found and (int(found[1]), int(found[2]))


class ModelProcess:
    """`finished` has each (turn, step) whose output the model was sent."""

    def __init__(self):
        self.requests, self.finished = 0, set()
        # Held throughout, so that no other program gets the port while the server is down.
        self._port = socket.socket()
        self._port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._port.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._port.getsockname()[1]}/v1"
        self.start()

    def start(self):
        words = [sys.executable, "-m", __name__, str(self._port.getsockname()[1])]
        self.process = subprocess.Popen(words, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parent.parent)
        assert self.process.stdout.readline() == "ready\n"
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def kill(self):
        self.process.kill()
        self._reader.join()
        self.process.communicate()

    def close(self):
        self.kill()
        self._port.close()

    def _read(self):
        for line in self.process.stdout:
            turn, step = map(int, line.split())
            self.finished |= {(turn, step)} if step else set()
            self.requests += 1


class _Script(ScriptedModel):
    def next_reply(self, path, headers, body):
        """Keeps no state, since it may have been restarted. After anything but a step's output it starts over."""
        texts = [message["content"] for message in body["messages"]]
        turn = int(re.findall(r"sum of turn (\d+)\?", "\n".join(texts))[-1])
        done = re.search(rf"(?m)^finished {turn}\.(\d)$", texts[-1])
        step = int(done[1]) if done and "KernelDied" not in texts[-1] else 0
        print(turn, step, flush=True)
        return (_STEP if step < STEPS else _ANSWER).format(turn=turn, step=step + 1, attempt=len(texts))


class _Unhurried(_Handler):
    def _write(self, text):
        """So that a kill can come in mid-reply."""
        time.sleep(0.001)
        super()._write(text)


class _Server(ThreadingHTTPServer):
    allow_reuse_port = True
    script = _Script()


if __name__ == "__main__":
    server = _Server(("127.0.0.1", int(sys.argv[1])), _Unhurried)
    print("ready", flush=True)
    server.serve_forever()
