"""How the files here were written. They stand for users' files, so they are never written again."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from speciate import TableKMeans

HERE = Path(__file__).parent
rng = np.random.default_rng(0)
group = rng.integers(3, size=60)
frame = pd.DataFrame(
    {
        "mass": np.r_[-999, -999, 5000, (10 * group + rng.normal(size=60))[3:].round(2)],
        "lat": (50 + group + rng.normal(size=60) / 5).round(3),
        "lon": (8 + rng.normal(size=60) / 5).round(3),
        "sold": group == 1,
        "kind": np.array(["oak", "ash", "elm"])[group],
    }
)
model = TableKMeans(3, categories=["kind"], gaps=["lost"], random_state=0).fit(frame)
model.save(HERE / "model.json")
(HERE / "model.pickle").write_bytes(pickle.dumps(model))
frame.assign(cluster=model.labels_, distance=model.transform(frame).min(axis=1)).to_csv(
    HERE / "rows.csv", index=False
)
