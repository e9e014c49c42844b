import re
import statistics
from collections import defaultdict


def same(given, label):
    try:
        return given == label or abs(float(given) - float(label)) < 1e-6
    except ValueError:
        return False


def strict(answer, labels):
    given = dict(re.findall(r"@(\w+)\[(.*?)\]", answer or ""))
    return all(name in given and same(given[name], label) for name, label in labels)


def lenient(answer, labels):
    """Every label's value stands somewhere in the answer. A number may have more decimals than its label."""
    numbers = re.findall(r"-?\d+(?:\.\d+)?(?:e-?\d+)?", answer or "")

    def appears(label):
        word = re.search(rf"(?i)(?<![\w.]){re.escape(label)}(?!\w|\.\d)", answer)
        return word or any(same(number, label) or _rounds_to(number, label) for number in numbers)

    return strict(answer, labels) or (bool(answer) and all(label and appears(label) for _, label in labels))


def _rounds_to(number, label):
    decimals = re.fullmatch(r"-?\d+\.(\d+)", label)
    return decimals is not None and same(round(float(number), max(len(decimals[1]), 2)), label)


def report(rows):
    """A markdown table, with a column for each level."""
    levels = {level: [row for row in rows if row["level"] == level] for level in ("easy", "medium", "hard")}
    columns = {name: _figures(part) for name, part in {**levels, "all": rows}.items() if part}
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *(column[name] for column in columns.values())] for name in columns["all"]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _share(hits):
    hits = list(map(bool, hits))
    return f"{sum(hits)}/{len(hits)} ({sum(hits) / len(hits):.0%})" if hits else "none"


def _figures(rows):
    tries = defaultdict(list)
    for row in rows:
        tries[row["id"]].append(row["strict"])
    k = min(map(len, tries.values()))

    def median(key):
        return f"{statistics.median(row[key] for row in rows):,.0f}"

    return {
        "strict": _share(row["strict"] for row in rows),
        "lenient": _share(row["lenient"] for row in rows),
        "pass^k": f"{_share(all(each[:k]) for each in tries.values())}, k = {k}",
        "answered": _share(row["status"] == "answered" for row in rows),
        "answered, and not leniently right": _share(row["status"] == "answered" and not row["lenient"] for row in rows),
        "notebooks that replay": _share(row["verdict"] == "reproduced" for row in rows),
        "answers with a flagged number": str(sum(bool(row["unsupported"]) for row in rows)),
        "right after a failed step": _share(row["strict"] for row in rows if row["failed"]),
        "invalid actions": str(sum(row["invalid"] for row in rows)),
        "sandbox refusals": str(sum(row["refused"] for row in rows)),
        "steps and attempts, mean": f"{statistics.mean(row['steps'] for row in rows):.1f}",
        "prompt tokens, median": median("prompt_tokens"),
        "tokens, mean": f"{statistics.mean(row['tokens'] for row in rows):,.0f}",
        "seconds, median": median("seconds"),
        "seconds, mean": f"{statistics.mean(row['seconds'] for row in rows):,.0f}",
    }
