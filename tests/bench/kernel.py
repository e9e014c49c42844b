import time

import psutil

from kernels import TIMEOUT, is_idle, kernel

from .measure import Row, side_by_side

LARGE = "display({'image/png': image}, raw=True)"


def run(started, code):
    """Seconds until the reply and the last output have come. Nothing is kept, so the client stays as fast."""
    begun = time.perf_counter()
    request = started.send(code)
    while not is_idle(started.client.get_iopub_msg(timeout=TIMEOUT), request):
        pass
    while (reply := started.client.get_shell_msg(timeout=TIMEOUT))["parent_header"]["msg_id"] != request:
        pass
    assert reply["content"]["status"] == "ok", reply["content"]
    return time.perf_counter() - begun


def bench_start():
    def first_result(name):
        begun = time.perf_counter()
        with kernel(name) as started:
            run(started, "1 + 1")
            return time.perf_counter() - begun

    yield side_by_side(
        "kernel start to first result / ipykernel",
        lambda: first_result("modelnb"),
        lambda: first_result("python3"),
        1.4,
    )


def bench_cells():
    with kernel() as ours, kernel("python3") as stock:

        def compare(name, code, target, rounds):
            return side_by_side(
                f"{name} / ipykernel", lambda: run(ours, code), lambda: run(stock, code), target, rounds
            )

        yield compare("round trip of a small cell", "1 + 1", 1.4, 300)
        yield compare("20,000 lines", "for n in range(20_000): print(n)", 1.3, 9)
        yield compare("2,000 lines, each flushed", "for n in range(2_000): print(n, flush=True)", None, 3)
        for started in (ours, stock):
            run(started, "import base64, os; image = base64.b64encode(os.urandom(37_500_000)).decode()")
        yield compare("a display of 50 MB", LARGE, 1.3, 5)


def bench_memory():
    with kernel() as started:

        def held_after(cells):
            for first in range(0, cells, 20):
                for number in range(first + 1, min(first + 20, cells)):
                    started.send(f"x = {number}")
                run(started, f"x = {first}")
            return psutil.Process(started.pid).memory_info().rss / 1e6

        yield Row("the relay's memory before the first question", held_after(1), None, 80, "MB")
        # Its bounded records, of cells and of signatures, fill first.
        before = held_after(1000)
        yield Row("its growth over 10,000 cells", held_after(10_000) - before, None, 1, "MB")
