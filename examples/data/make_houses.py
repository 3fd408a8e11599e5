#!/usr/bin/env python3
"""Writes houses.csv and new_houses.csv beside this script. The town and its prices are invented."""

import csv
import math
import random
from pathlib import Path

House = dict[str, str | int | float]

# Price of a square metre, and usual distance from the centre in km.
DISTRICTS = {
    "Old Town": (5200, 0.8),
    "Harbour": (4600, 2.0),
    "Parkside": (4100, 3.5),
    "Millfield": (3100, 5.5),
    "Northgate": (2700, 8.0),
}
# Usual area in square metres, and price against a flat of the same size.
KINDS = {"flat": (68, 1.0), "terraced": (105, 1.04), "detached": (155, 1.18)}
ENERGY_LABELS = "ABCDE"
SHARE_MISSING = {"built": 0.06, "energy_label": 0.12}


def make_house(rng: random.Random) -> House:
    district = rng.choice(list(DISTRICTS))
    rate, usual_distance = DISTRICTS[district]
    distance = usual_distance * rng.lognormvariate(0, 0.3)
    kind = rng.choices(list(KINDS), weights=[6, 3, 0.5 + distance / 2])[0]
    usual_area, premium = KINDS[kind]
    area = usual_area * rng.lognormvariate(0, 0.25)
    built = round(rng.triangular(1890, 2024, 1985))
    energy = min(max(round((2024 - built) / 30 + rng.gauss(0, 0.8)), 0), 4)
    garden = rng.random() < (0.1 if kind == "flat" else 0.85)

    # Buyers pay for the old and for the new, and least for what lies between.
    charm = 1 + 0.2 * ((built - 1965) / 60) ** 2
    price = rate * 100 * (area / 100) ** 0.9 * premium * charm * math.exp(-0.02 * distance - 0.025 * energy)
    price *= (1.07 if garden else 1) * rng.lognormvariate(0, 0.06)

    house: House = {
        "district": district,
        "kind": kind,
        "area_m2": round(area),
        "rooms": max(1, round(area / 27 + rng.gauss(0, 0.5))),
        "built": built,
        "distance_km": round(distance, 1),
        "garden": "yes" if garden else "no",
        "energy_label": ENERGY_LABELS[energy],
        "price": int(round(price, -3)),
    }
    return house | {column: "" for column, share in SHARE_MISSING.items() if rng.random() < share}


def write(name: str, houses: list[House], columns: list[str]) -> None:
    with Path(__file__).with_name(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(houses)


def main() -> None:
    rng = random.Random(0)
    houses = [make_house(rng) for _ in range(805)]
    columns = list(houses[0])
    write("houses.csv", houses[:800], columns)
    write("new_houses.csv", houses[800:], [column for column in columns if column != "price"])


if __name__ == "__main__":
    main()
