"""Simulate clinic-simulated.csv, an untidy table whose truth is known.

Run ``python examples/simulate_clinic.py``. Treatment lowers blood pressure by 8 mmHg. It goes
mostly to older and heavier patients, whose pressure is high, so a plain comparison hides that.
"""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 800

rng = np.random.default_rng(1)
clinic = rng.choice(["North", "South", "West"], ROWS)
age = rng.uniform(30, 80, ROWS).round()
bmi = rng.normal(26 + 3 * (clinic == "South"), 3).round(1)
treated = rng.logistic(size=ROWS) < (age - 55) / 12 + (bmi - 27) / 4
pressure = rng.normal(135 + 10 * np.tanh((age - 55) / 7) + (bmi - 27) - 8 * treated, 6).round()
admitted = rng.logistic(size=ROWS) < (pressure - 140) / 7
cost = rng.lognormal(6 + 1.5 * admitted + 0.5 * (clinic == "West"), 0.6).round()

table = pd.DataFrame(
    {
        "patient_id": np.arange(1001, 1001 + ROWS),
        "clinic": clinic,
        "age": age,
        "bmi": np.where(rng.random(ROWS) < 0.05, np.nan, bmi),
        "treated": np.where(treated, "yes", "no"),
        "pressure": pressure,
        "admitted": np.where(admitted, "yes", "no"),
        "cost": np.where(rng.random(ROWS) < 0.05, np.nan, cost),
    }
)
table.loc[17, "pressure"] *= 10  # A typo.
table.to_csv(Path(__file__).with_name("clinic-simulated.csv"), index=False, float_format="%g")
