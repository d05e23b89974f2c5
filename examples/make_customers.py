"""Write `customers.csv` and `customers_next.csv`: synthetic rows with typical data problems."""

from pathlib import Path

import numpy as np
import pandas as pd

#: For each group: mean age, income and monthly visits, the fraction of members, the main channel.
GROUPS = [(27, 31_000, 9, 0.2, "app"), (61, 38_000, 3, 0.4, "shop"), (44, 92_000, 5, 0.9, "web")]


def customers(first, count, rng):
    rows = []
    for number in range(first, first + count):
        age, income, visits, member, channel = GROUPS[rng.choice(3, p=[0.45, 0.35, 0.2])]
        row = {
            "Customer ID": number,
            "age": round(rng.normal(age, 4)),
            "income": f"${round(rng.normal(income, 7_000), -2):,.0f}",
            "visits": round(abs(rng.normal(visits, 1.2)), 1),
            "member": "TRUE" if rng.random() < member else "FALSE",
            "channel": channel if rng.random() < 0.75 else rng.choice(["app", "shop", "web"]),
        }
        for name, gap in ("age", "?"), ("income", ""), ("visits", -999):
            row[name] = gap if rng.random() < 0.04 else row[name]
        rows.append(row)
    table = pd.DataFrame(rows, dtype=object)
    table.loc[count // 3, "age"] = 340
    return table


rng = np.random.default_rng(0)
folder = Path(__file__).parent
customers(10_001, 300, rng).to_csv(folder / "customers.csv", index=False)
later = customers(10_301, 40, rng)
later.loc[5, "channel"] = "phone"
later.iloc[:, ::-1].to_csv(folder / "customers_next.csv", index=False)
