"""Write synthetic_road.csv: a simulated drive over a smooth road, cobbles and potholes.

The record is not a measurement. Its two strain channels are resonances excited by random noise.
"""

from pathlib import Path

import numpy as np
from scipy import signal

RATE = 200  # Hz
SECONDS = 60
COBBLES = [(12, 19), (41, 46)]  # start and stop, in seconds
POTHOLES = [5.5, 27.0, 33.2, 53.0]  # seconds

rng = np.random.default_rng(7)
time = np.arange(RATE * SECONDS) / RATE
roughness = 1 + sum(3.0 * ((start < time) & (time < stop)) for start, stop in COBBLES)
road = roughness * rng.normal(size=(2, len(time)))
for moment in POTHOLES:
    road[0] += rng.uniform(7, 10) * np.exp(-(((time - moment) / 0.015) ** 2))


def resonance(hertz, load):
    tuned = signal.lfilter(*signal.iirpeak(hertz, 3, fs=RATE), load)
    return signal.lfilter(*signal.butter(2, 30, fs=RATE), tuned)


arm = 150 + 560 * resonance(12, road[0]) + 400 * resonance(1.5, road[1])
link = -40 + 330 * resonance(12, road[0]) + 400 * resonance(8, road[1])
np.savetxt(
    Path(__file__).with_name("synthetic_road.csv"),
    np.column_stack([time, arm, link]),
    fmt=["%.3f", "%.0f", "%.0f"],
    delimiter=",",
    comments="",
    header="# Synthetic record from make_synthetic_road.py: not a measurement\n"
    "time,arm,link\n[s],[microstrain],[microstrain]",
)
