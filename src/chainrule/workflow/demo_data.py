"""The synthetic house sales of ``chainrule demo``."""

from pathlib import Path

import numpy as np
import polars as pl

TRAINING_ROW_COUNT = 2_000
TEST_ROW_COUNT = 500
NEW_ROW_COUNT = 5


def write_house_sales(directory: Path) -> None:
    """Write houses.csv to train on, test.csv to evaluate on, and new.csv, which has no prices.

    They have what raw tables have: an id, categories, dates, missing values and mixed scales.
    """
    rng = np.random.default_rng(0)
    row_count = TRAINING_ROW_COUNT + TEST_ROW_COUNT + NEW_ROW_COUNT
    district = rng.integers(4, size=row_count)
    area = np.round(rng.lognormal(4.5, 0.35, row_count), 1)
    year_built = rng.integers(1900, 2020, row_count)
    has_garden = rng.random(row_count) < 0.4
    sale_day = rng.integers(1_500, size=row_count)
    # Both old and new houses cost more, and a garden adds most in the center.
    age_factor = 1 + ((year_built - 1965) / 110) ** 2
    garden_factor = 1 + has_garden * 0.3 / (1 + district)
    price_per_area = np.array([5200, 3900, 3100, 2400])[district] * age_factor
    price = area * price_per_area * garden_factor * (1 + sale_day / 8_000)
    houses = pl.DataFrame(
        {
            "id": [f"H{index:04}" for index in range(row_count)],
            "district": np.array(["Center", "Harbor", "Hills", "Outskirts"])[district],
            "area": area,
            "built": pl.Series(year_built).set(pl.Series(rng.random(row_count) < 0.05), None),
            "garden": has_garden,
            "sold": np.datetime64("2020-01-01") + sale_day.astype("timedelta64[D]"),
            "price": np.round(price * rng.lognormal(0, 0.05, row_count), -2).astype(int),
        }
    )
    houses.head(TRAINING_ROW_COUNT).write_csv(directory / "houses.csv")
    houses.slice(TRAINING_ROW_COUNT, TEST_ROW_COUNT).write_csv(directory / "test.csv")
    houses.tail(NEW_ROW_COUNT).drop("price").write_csv(directory / "new.csv")
