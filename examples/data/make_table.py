#!/usr/bin/env python3
"""Prints an invented table for one of the guides, as CSV.

    make_table.py payments|policies|sales ROWS [SEED]

The column `truth` holds what the target was drawn from, which no real table has.
"""

import csv
import datetime
import math
import random
import sys
from collections.abc import Iterator

Row = dict[str, str | int | float]


def poisson(rng: random.Random, mean: float) -> int:
    count, time = 0, rng.expovariate(1)
    while time < mean:
        count, time = count + 1, time + rng.expovariate(1)
    return count


def payments(rng: random.Random, rows: int) -> Iterator[Row]:
    """About 3% are fraud, the more so if large, at night or abroad. `truth` is its probability."""
    for number in range(rows):
        amount, hour, abroad = rng.lognormvariate(3.5, 1), rng.randrange(24), rng.random() < 0.15
        truth = 1 / (1 + math.exp(10.6 - 1.4 * math.log(amount) - 2 * (hour < 6) - 2 * abroad))
        yield {
            "payment": f"{number:06}",
            "amount": round(amount, 2),
            "hour": hour,
            "abroad": "yes" if abroad else "no",
            "card_age": rng.randrange(60),
            "truth": round(truth, 6),
            "fraud": "yes" if rng.random() < truth else "no",
        }


def policies(rng: random.Random, rows: int) -> Iterator[Row]:
    """The young and the urban claim more often, and strong cars cost more. `truth` is the expected cost."""
    for number in range(rows):
        age, power, area = rng.randint(18, 80), rng.randint(40, 200), rng.choice(["city", "town", "country"])
        years = round(rng.uniform(0.1, 3), 2)
        rate = 0.15 * (1 + 2 * math.exp((18 - age) / 10)) * {"city": 1.6, "town": 1, "country": 0.7}[area]
        median = 600 * math.exp(power / 150)
        costs = [rng.lognormvariate(math.log(median), 0.8) for _ in range(poisson(rng, rate * years))]
        yield {
            "policy": f"P{number:05}",
            "age": age,
            "power": power,
            "area": area,
            "years": years,
            "truth": round(years * rate * median * math.exp(0.8**2 / 2), 2),
            "claims": len(costs),
            "first_claim": round(costs[0], 2) if costs else "",
            "cost": round(sum(costs), 2),
        }


def sales(rng: random.Random, rows: int) -> Iterator[Row]:
    """A level that wanders, with more on Saturdays and under an offer. `truth` is the mean, and the noise is 5."""
    level = 0.0
    for number in range(rows):
        day, offer = datetime.date(2022, 1, 1) + datetime.timedelta(number), rng.random() < 0.2
        level = 0.95 * level + rng.gauss(0, 3)
        truth = 100 + level + 30 * (day.weekday() == 5) + 20 * offer
        yield {"day": str(day), "offer": int(offer), "truth": round(truth, 1), "units": round(rng.gauss(truth, 5))}


def main() -> None:
    tables = {table.__name__: table for table in (payments, policies, sales)}
    if len(sys.argv) not in (3, 4) or sys.argv[1] not in tables:
        sys.exit(__doc__)
    seed = int(sys.argv[3]) if len(sys.argv) == 4 else 0
    rows = list(tables[sys.argv[1]](random.Random(seed), int(sys.argv[2])))
    writer = csv.DictWriter(sys.stdout, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


if __name__ == "__main__":
    main()
