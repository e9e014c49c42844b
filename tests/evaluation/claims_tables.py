"""Small seeded tables for the measurement of claims, and three later versions of each.

Each function takes the effects that shape its tables as keywords. A later version changes only those that it names.
"""

from calendar import month_name
from itertools import product
from math import cos, pi
from random import Random

import pandas as pd

ORDINARY = "an ordinary later file"


def named(names, values):
    """Pair categories with their effects. With fewer values than names, the last categories are left out."""
    return zip(names.split(", "), values, strict=False)


def table(columns, rows):
    return pd.DataFrame(rows, columns=columns.split()).round(2)


def sales(chance, regions=(1.4, 1.25, 1, 0.6), products=(5, 2, 0.8, 0.3), growth=0.06, first=1):
    rows = []
    for month, (region, size), (item, price), _ in product(
        range(6),
        named("North, South, East, West", regions),
        named("Laptop, Monitor, Keyboard, Cable", products),
        range(2),
    ):
        revenue = 200 * size * price * (1 + growth) ** month * chance.gauss(1, 0.05)
        rows.append((f"2025-{first + month:02}-{chance.randint(1, 28):02}", region, item, revenue))
    return {"sales": table("date region product revenue", rows)}


def clinics(chance, waits=(44, 25, 23, 17), days=(1.35, 1, 1, 0.95, 0.8), walk_in=1.6, patience=0.05):
    rows = []
    for (clinic, usual), (day, load), (kind, delay), _ in product(
        named("Riverside, Hillcrest, Oakwood, St. Anne's", waits),
        named("Monday, Tuesday, Wednesday, Thursday, Friday", days),
        named("appointment, walk-in", (1, walk_in)),
        range(6),
    ):
        wait = 0.8 * usual * load * delay * chance.gauss(1, 0.12)
        rows.append((clinic, day, kind, wait, 8 - patience * wait + chance.gauss(0, 0.5)))
    return {"visits": table("clinic weekday visit_type wait_minutes rating", rows)}


def weather(chance, warmth=(17.5, 15.5, 10, 6), rain=(55, 32, 95, 70), warming=0.5, peak=7, first=2020):
    rows = []
    for year, month, ((city, mean), wet, swing) in product(
        range(5), range(1, 13), zip(named("Lisbon, Madrid, Dublin, Oslo", warmth), rain, (6, 10, 5, 12), strict=False)
    ):
        season = cos((month - peak) * pi / 6)
        temperature = mean + swing * season + warming * year + chance.gauss(0, 0.5)
        rows.append((first + year, month_name[month], city, temperature, wet * (chance.gauss(1, 0.1) - season / 3)))
    return {"weather": table("year month city temp_c rain_mm", rows)}


def survey(chance, teams=(7.3, 6.5, 6.4, 4.9), modes=(0.7, 0.3, -0.6), tenure=-0.12):
    rows = []
    for (team, usual), (mode, lift), _ in product(
        named("Engineering, Finance, Marketing, Support", teams), named("Remote, Hybrid, Office", modes), range(25)
    ):
        years = chance.randint(0, 12)
        score = min(10, max(1, round(usual + lift + tenure * (years - 6) + chance.gauss(0, 0.9))))
        rows.append((team, mode, years, score, "recommend" if score + chance.gauss(0, 1) > 5.7 else "would not"))
    return {"survey": table("department work_mode tenure_years score verdict", rows)}


def traffic(chance, sizes=(5200, 1900, 900, 600), rates=(2.4, 0.9, 5.5, 3), growth=0.03, mobile=(2, 0.55), first=1):
    rows = []
    for week, ((channel, size), rate), (device, (reach, ease)) in product(
        range(12),
        zip(named("organic_search, paid_social, email, referral", sizes), rates, strict=False),
        named("desktop, mobile", ((1, 1), mobile)),
    ):
        sessions = round(size * reach * (1 + growth) ** week * chance.gauss(1, 0.03))
        rows.append((first + week, channel, device, sessions, round(sessions * rate * ease * chance.gauss(0.01, 5e-4))))
    return {"traffic": table("week channel device sessions conversions", rows)}


def houses(chance, area=2500, age=-900, distance=0, noise=22_000, districts=(70_000, 10_000, 0)):
    rows = []
    for (district, premium), _ in product(named("Old Town, Harbour, Greenfield", districts), range(70)):
        size, years, away = chance.randint(45, 180), chance.randint(1, 80), chance.uniform(0.2, 9)
        price = 250_000 + premium + area * size + age * years + distance * away + chance.gauss(0, noise)
        rows.append((district, size, years, away, round(price, -2)))
    return {"houses": table("district area_sqm age_years station_km price", rows)}


def shop(chance, baskets=(900, 260, 80), returns=(0.03, 0.08, 0.25), countries=(6, 3, 1)):
    customers, orders = [], []
    for ((segment, basket), returned), count in zip(
        zip(named("Enterprise, Small Business, Consumer", baskets), returns, strict=False), (12, 24, 60), strict=False
    ):
        for _ in range(count):
            [country] = chance.choices(["Germany", "France", "Netherlands"], countries)
            customers.append((len(customers) + 1, segment, country))
            for _ in range(chance.randint(3, 6)):
                status = "returned" if chance.random() < returned else "delivered"
                orders.append((len(orders) + 1, len(customers), basket * chance.uniform(0.6, 1.4), status))
    return {
        "orders": table("order_id customer_id amount status", orders),
        "customers": table("customer_id segment country", customers),
    }


def experiment(chance, rates=(0.2, 0.31, 0.2), platforms=(1.25, 1, 0.7), seconds=(95, 70, 96)):
    rows = []
    for ((variant, rate), usual), (platform, ease), _ in product(
        zip(named("control, one_page, trust_badges", rates), seconds, strict=False),
        named("iOS, Android, Web", platforms),
        range(250),
    ):
        rows.append((variant, platform, int(chance.random() < rate * ease), usual * chance.uniform(0.6, 1.4)))
    return {"checkout": table("variant platform converted seconds", rows)}


def factory(chance, lines=(1.2, 1.4, 3.8, 1.5), night=1.5, drift=-0.04, output=0, first=1):
    rows = []
    for week, (line, rate), (shift, strain) in product(
        range(12), named("Line A, Line B, Line C, Line D", lines), named("day, night", (1, night))
    ):
        units = round(4000 * (1 + output) ** week * chance.gauss(1, 0.02))
        defects = round(units * rate * strain * (1 + drift) ** week * chance.gauss(0.01, 5e-4))
        rows.append((first + week, line, shift, units, defects))
    return {"production": table("week line shift units defects", rows)}


def budget(chance, ratios=(0.99, 1.24, 1.04, 0.85), quarters=(0.92, 0.98, 1, 1.15), kinds=(6, 2, 1)):
    rows = []
    for (quarter, pace), ((team, ratio), size), (kind, weight) in product(
        named("Q1, Q2, Q3, Q4", quarters),
        zip(named("Operations, Marketing, IT, HR", ratios), (30, 14, 12, 6), strict=False),
        named("Salary, Contractor, Software licence", kinds),
    ):
        planned = 1000 * size * weight
        rows.append((quarter, team, kind, planned, planned * ratio * pace * chance.gauss(1, 0.01)))
    return {"budget": table("quarter department cost_type planned actual", rows)}


CHANGES = {
    sales: {
        "a leader changes": {"regions": (1.1, 1.5, 0.7, 1), "products": (2.2, 3, 0.8, 1)},
        "a trend reverses": {"growth": -0.05},
        ORDINARY: {"first": 2},
    },
    clinics: {
        "a leader changes": {"waits": (24, 38, 19, 30), "days": (1, 1, 0.9, 1, 1.3)},
        "a trend reverses": {"walk_in": 0.9, "patience": -0.02},
        ORDINARY: {},
    },
    weather: {
        "a leader changes": {"warmth": (15, 17, 8, 9), "rain": (45, 60, 70, 90), "peak": 8},
        "a trend reverses": {"warming": -0.3},
        ORDINARY: {"first": 2021},
    },
    survey: {
        "a trend reverses": {"modes": (-0.5, 0.3, 0.4), "tenure": 0.1},
        "a category goes": {"teams": (6, 7, 5.2)},
        ORDINARY: {},
    },
    traffic: {
        "a leader changes": {"sizes": (2600, 3400, 700, 1100), "rates": (2.4, 2.8, 2, 4), "mobile": (0.9, 1.05)},
        "a trend reverses": {"growth": -0.025},
        ORDINARY: {"first": 5},
    },
    houses: {
        "a leader changes": {"area": 700, "distance": -16_000, "districts": (0, 60_000, 20_000)},
        "a trend reverses": {"age": 700, "noise": 80_000},
        ORDINARY: {},
    },
    shop: {
        "a leader changes": {"baskets": (380, 420, 110), "returns": (0.2, 0.08, 0.05), "countries": (2, 6, 2)},
        "a category goes": {"baskets": (900, 260)},
        ORDINARY: {},
    },
    experiment: {
        "a leader changes": {"rates": (0.21, 0.21, 0.32), "platforms": (0.8, 1, 1.25)},
        "a trend reverses": {"rates": (0.27, 0.19, 0.26), "seconds": (80, 104, 81)},
        ORDINARY: {},
    },
    factory: {
        "a trend reverses": {"drift": 0.04, "night": 0.85, "output": -0.02},
        "a category goes": {"lines": (2.9, 1.4, 1.6)},
        ORDINARY: {"first": 5},
    },
    budget: {
        "a leader changes": {"ratios": (0.9, 0.95, 1.2, 1.08), "kinds": (3, 4, 1)},
        "a trend reverses": {"quarters": (1.06, 0.97, 0.92, 0.8)},
        ORDINARY: {},
    },
}
TOPICS = {make.__name__: make for make in CHANGES}


def first_tables(topic):
    return TOPICS[topic](Random(topic))


def later_tables(topic):
    """Map each kind of change to its tables, which also have new noise."""
    make = TOPICS[topic]
    return {kind: make(Random(f"{topic} {kind}"), **effects) for kind, effects in CHANGES[make].items()}
