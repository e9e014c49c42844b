"""Write the examples' made-up data, the same each time: python notebooks/make_data.py [FOLDER]"""

import contextlib
import math
import runpy
import sqlite3
import sys
from collections import Counter
from datetime import date, datetime, timedelta
from pathlib import Path
from random import Random

import sample_sales

Claim = tuple[str, date, str, str, int, str, str]

HERE = Path(__file__).parent

COUNTRIES = {
    "AMER": ["Brazil", "Canada", "USA"],
    "APAC": ["India", "Japan", "Korea"],
    "EMEA": ["France", "Germany", "Spain"],
}
# Products, the share that is refunded, and demand from January to December.
CATEGORIES = {
    "Books": (["Atlas", "Cookbook"], 0.02, [9, 8, 8, 8, 8, 9, 11, 11, 12, 10, 11, 15]),
    "Electronics": (["Headphones", "Tablet"], 0.16, [9, 8, 8, 8, 8, 9, 10, 10, 11, 10, 14, 15]),
    "Garden": (["Hose", "Parasol"], 0.04, [4, 5, 9, 13, 16, 17, 16, 14, 10, 7, 5, 4]),
    "Toys": (["Blocks", "Kite"], 0.05, [7, 7, 7, 8, 8, 9, 9, 9, 8, 10, 16, 22]),
}
# For each category, its size and its growth in a year.
MARKETS = {
    "AMER": [(500, 1.00), (1500, 1.06), (500, 1.04), (700, 1.02)],
    "APAC": [(400, 1.05), (700, 1.12), (250, 1.10), (1000, 1.25)],
    "EMEA": [(600, 0.97), (1250, 1.04), (780, 1.15), (550, 1.03)],
}
TABLES = """
create table sales (month text, country text, product_id integer, gross real, refunds real);
create table products (id integer primary key, name text, category text);
create table countries (name text primary key, region text);
"""


def shop(path: Path) -> None:
    """In EMEA's last quarter, Electronics is first before refunds and Garden after them."""
    chance = Random(2)
    products = list(enumerate(((name, kind) for kind, (names, *_) in CATEGORIES.items() for name in names), 1))
    countries = [(country, region) for region, names in COUNTRIES.items() for country in names]
    weights = {country: chance.uniform(0.6, 1.4) for country, _ in countries}
    sales = []
    for step in range(24):
        year, month = divmod(2023 * 12 + 9 + step, 12)
        for country, region in countries:
            for number, (_, category) in products:
                _, refunded, season = CATEGORIES[category]
                size, growth = MARKETS[region][list(CATEGORIES).index(category)]
                gross = size * weights[country] * season[month] * growth ** (step / 12) * chance.lognormvariate(0, 0.1)
                refunds = gross * refunded * chance.uniform(0.7, 1.3)
                sales.append((f"{year}-{month + 1:02}-01", country, number, round(gross, 2), round(refunds, 2)))
    path.unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(TABLES)
        database.executemany("insert into sales values (?, ?, ?, ?, ?)", sales)
        database.executemany("insert into products values (?, ?, ?)", [(number, *rest) for number, rest in products])
        database.executemany("insert into countries values (?, ?)", countries)


def access_log(path: Path) -> None:
    """Exports are the largest requests, but only imports take quadratic time."""
    chance, moment, lines = Random(3), datetime(2025, 9, 30, 9), []
    for _ in range(900):
        moment += timedelta(seconds=chance.randint(1, 60))
        [request] = chance.choices(["GET /health", "GET /export", "POST /import"], [5, 2, 2])
        rows = {"GET /health": 0, "GET /export": 20_000, "POST /import": 4000}[request]
        rows = round(rows * math.exp(-5 * chance.random()))
        work = 0.002 * rows + (0.00012 * rows**2 if request == "POST /import" else 0)
        took = (2 + work) * chance.lognormvariate(0, 0.15)
        lines.append(f"{moment:%Y-%m-%dT%H:%M:%S} {request} 200 rows={rows} ms={took:.1f}\n")
    path.write_text("".join(lines))


def profile(path: Path) -> None:
    """A real profile of one import, as folded stacks. It samples by lines run, since time would not repeat."""
    chance, stacks = Random(4), Counter()
    source = str(HERE / "service/orders.py")
    handler = runpy.run_path(source)["import_orders"]
    body = "".join(f"north,{chance.randrange(5000)},{chance.randrange(100, 9000)}\n" for _ in range(400))

    def sample(frame, event, _):
        if event == "line" and chance.random() < 0.01:
            stack = []
            while frame.f_code.co_filename == source:
                stack.insert(0, f"{frame.f_code.co_name}:{frame.f_lineno}")
                frame = frame.f_back
            stacks[";".join(stack)] += 1
        return sample if event != "call" or frame.f_code.co_filename == source else None

    before = sys.gettrace()
    sys.settrace(sample)
    try:
        handler(body)
    finally:
        sys.settrace(before)
    path.write_text("".join(f"{stack} {count}\n" for stack, count in sorted(stacks.items())))


DEPARTMENTS = {
    "Engineering": ["Engineering", "engineering", "Eng."],
    "Marketing": ["Marketing", "MARKETING", "Mktg"],
    "Sales": ["Sales", "sales", "Sales "],
    "Support": ["Support", "support", "Customer Support"],
}


def claims(*, later: bool = False) -> list[Claim]:
    """Each claim of a half year once, and with its department's proper name. Amounts are in cents."""
    chance, rows = Random(7 if later else 5), []
    count, first_number, first_day = (290, 1241, date(2025, 7, 1)) if later else (240, 1001, date(2025, 1, 2))
    purposes = [("Café", 18), ("Train", 90), ("Hotel", 310), ("Conference", 950)]
    if later:
        purposes.append(("Taxi", 35))
    for number in range(count):
        [department] = chance.choices(list(DEPARTMENTS), [3, 2, 4, 1])
        purpose, usual = chance.choice(purposes)
        cents = round(100 * usual * chance.lognormvariate(0, 0.4))
        [status] = chance.choices(["approved", "pending", "rejected"], [16, 2, 1])
        day = first_day + timedelta(number * 179 // count)
        rows.append((f"C-{first_number + number}", day, department, purpose, cents, "EUR", status))
    return rows


def amount(cents: int) -> str:
    return f"{cents / 100:,.2f}".translate(str.maketrans(",.", ".,"))


def expenses(path: Path, *, pounds: bool = False) -> None:
    """As a spreadsheet in a German locale saves it. With `pounds`, some claims come in another currency."""
    chance, rows = Random(6), claims()
    # Two pages of the export overlap.
    rows = rows[:128] + rows[120:]

    written = {}
    for number, (claim, day, department, purpose, cents, currency, status) in enumerate(rows):
        [spelling] = chance.choices(DEPARTMENTS[department], [6, 2, 1])
        currency = "GBP" if pounds and number > 200 and department == "Support" else currency
        written.setdefault(claim, f"{claim};{day:%d.%m.%Y};{spelling};{purpose};{amount(cents)};{currency};{status}")
    lines = ["Expense claims, January to June 2025;;;;;;", "Exported on 01.07.2025;;;;;;", ";;;;;;"]
    lines += ["Claim;Date;Department;Purpose;Amount;Currency;Status", *(written[row[0]] for row in rows)]
    lines += [f"Total;;;;{amount(sum(row[4] for row in rows))};;"]
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode("cp1252"))


def later_expenses(path: Path, rows: list[Claim]) -> None:
    """The next export: a shorter title, a new column, another order, padding, euro signs, and a remark."""
    lines = ["Expense claims, July to December 2025", "Claim;Date;Status;Department;Purpose;Receipt;Currency;Amount"]
    for claim, day, department, purpose, cents, currency, status in rows:
        lines.append(f"{claim};{day:%d.%m.%Y};{status:10};{department:12};{purpose};yes;{currency};{amount(cents)} €")
    lines += [f"Total;;;;;;;{amount(sum(row[4] for row in rows))} €", "", "Amounts include VAT."]
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode("cp1252"))


def deliveries(path: Path) -> None:
    chance = Random(8)
    couriers = [chance.choice(["old", "new"]) for _ in range(400)]
    hours = [{"old": 44, "new": 38}[courier] * chance.lognormvariate(0, 0.4) for courier in couriers]
    rows = (f"{parcel},{couriers[parcel - 1]},{each:.1f}\n" for parcel, each in enumerate(hours, 1))
    path.write_text("parcel,courier,hours\n" + "".join(rows))


def orders(path: Path) -> None:
    """Guests order without a customer number."""
    chance, lines = Random(9), ["order,customer,amount\n"]
    for number in range(1, 301):
        customer = "guest" if chance.random() < 0.06 else f"K{chance.randint(101, 140)}"
        lines.append(f"{number},{customer},{60 * chance.lognormvariate(0, 0.6):.2f}\n")
    path.write_text("".join(lines))


def customers(path: Path) -> None:
    """Three customers have moved, and have a row for each address."""
    chance, regions = Random(10), ["East", "North", "South", "West"]
    rows = [
        (f"K{number}", chance.choice(regions), date(2021, 1, 4) + timedelta(17 * (number - 101)))
        for number in range(101, 141)
    ]
    for place, (customer, region, _) in enumerate(chance.sample(rows, 3), 1):
        rows.append((customer, regions[regions.index(region) - 1], date(2024, 3 * place, 1)))
    path.write_text(
        "customer,region,since\n" + "".join(f"{customer},{region},{since}\n" for customer, region, since in rows)
    )


def write(folder: Path) -> None:
    for name in ("data", "service"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    sample_sales.write(folder / "sales.csv")
    shop(folder / "data/shop.sqlite")
    access_log(folder / "service/access.log")
    profile(folder / "service/profile.folded")
    expenses(folder / "data/expenses.csv")
    expenses(folder / "data/expenses_broken.csv", pounds=True)
    later_expenses(folder / "data/expenses_later.csv", claims(later=True))
    later_expenses(folder / "data/expenses_one_week.csv", claims(later=True)[:12])
    deliveries(folder / "data/deliveries.csv")
    orders(folder / "data/orders.csv")
    customers(folder / "data/customers.csv")


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else HERE)
