"""Write the demo's table of made-up sales, and print the right answer, worked out without pandas."""

import csv
import random
import sys
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

PRICES = {"Books": 18, "Electronics": 120, "Garden": 45, "Toys": 25}
# Each region has its own favourite, so an answer that ignores the region is wrong.
DEMAND = {"AMER": [3, 5, 1, 3], "APAC": [2, 6, 1, 4], "EMEA": [3, 1, 6, 2]}


def write(path: Path) -> str:
    chance = random.Random(1)
    in_emea: Counter[str] = Counter()
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["date", "region", "category", "units", "revenue"])
        for order in range(2000):
            region = chance.choice(list(DEMAND))
            [category] = chance.choices(list(PRICES), DEMAND[region])
            units = chance.randint(1, 9)
            cents = round(units * PRICES[category] * chance.uniform(80, 120))
            table.writerow([date(2025, 1, 1) + timedelta(order * 365 // 2000), region, category, units, cents / 100])
            in_emea[category] += cents * (region == "EMEA")
    [(best, cents)] = in_emea.most_common(1)
    return f"Wrote {path}. The right answer is {best}, with {cents / 100:,.2f}."


if __name__ == "__main__":
    print(write(Path(sys.argv[1])))
