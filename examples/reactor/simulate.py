"""A stand-in for a simulator: it reads an input file, and prints a log with a cost in it.

It models the reaction A -> B -> C in a series of stirred tanks, where B is the product. Like a real
simulator, it fails for some parameter values: a reactor that is too hot has a thermal runaway.
"""

import configparser
import math
import sys

settings = configparser.ConfigParser()
settings.read(sys.argv[1])
reactor = settings["reactor"]
kelvin, tanks = reactor.getfloat("temperature"), reactor.getint("tanks")
minutes = reactor.getfloat("residence_time")
activity, price = {"nickel": (1.0, 0.0), "palladium": (2.5, 0.06)}[reactor["catalyst"]]

forming = activity * 0.1 * math.exp(6000 * (1 / 350 - 1 / kelvin))
decaying = 0.02 * math.exp(9000 * (1 / 350 - 1 / kelvin))
if forming > 3:
    sys.exit(f"thermal runaway at {kelvin:.0f} K")

a, b = 1.0, 0.0
for tank in range(1, tanks + 1):
    a /= 1 + forming * minutes / tanks
    b = (b + forming * minutes / tanks * a) / (1 + decaying * minutes / tanks)
    print(f"tank {tank}: A {a:.4f}, B {b:.4f}")
outlay = 0.015 * tanks + 0.002 * minutes + price
print(f"yield = {b:.10f}, waste = {1 - a - b:.10f}, outlay = {outlay:.10f}")
print(f"cost = {1 - b + outlay:.10f}")
print("done")
