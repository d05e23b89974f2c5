"""A stand-in for a simulator: it writes the temperatures of a cooling part to curves.csv.

python simulate.py CONDUCTION CONVECTION
"""

import sys
from pathlib import Path

conduction, convection = map(float, sys.argv[1:])
core = surface = 400.0
lines = ["time,core,surface"]
for step in range(1201):
    lines.append(f"{step / 2},{core:.6f},{surface:.6f}")
    flow = conduction * (core - surface) / 2
    core, surface = core - flow, surface + 3 * flow - convection * (surface - 20) / 2
Path("curves.csv").write_text("\n".join(lines))
