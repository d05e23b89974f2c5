"""Messages name options as their caller spells them."""

import numpy as np
import pytest

from speciate import fatigue, plot
from speciate._messages import Flags, command_spelling
from speciate.fatigue import Material, StrainLife, StressLife
from speciate.io.signals import Signals

#: The options of `speciate fatigue`, by the names of their Python arguments.
FLAGS = {
    "reference_range": "--reference",
    "knee_cycles": "--knee",
    "cutoff_cycles": "--cutoff",
    "ultimate_strength": "--ultimate",
    "slopes": "--keep-slopes",
    "n_segments": "--segments",
    **{name: f"--{name}" for name in ("channels", "constants", "unit", "zero")},
    "fill_gaps": "--fill-gaps",
}
WAVE = np.sin(np.arange(100.0))
CURVE = {"reference_range": 100, "reference_cycles": 1e6}


@pytest.mark.filterwarnings("error::speciate.fatigue.RecordWarning")
@pytest.mark.parametrize(
    ("call", "in_python", "in_command"),
    [
        (
            lambda: StressLife(3, **CURVE, knee_cycles=10),
            "knee_cycles must be at least 1,000,000, which is reference_cycles",
            "--knee must be at least 1,000,000, which is --reference's number of cycles",
        ),
        (lambda: StressLife(3, **CURVE, cutoff_cycles=10), "cutoff_cycles must", "--cutoff must"),
        (lambda: StressLife(3, ultimate_strength=0), "ultimate_strength must", "--ultimate must"),
        (lambda: Material(9, 1, 1, 1, -1, 1, 1), "strength_exponent must", "B in --constants must"),
        (lambda: StrainLife("cheese", unit="strain"), "pass a Material", "pass --constants"),
        (
            lambda: fatigue.damage(WAVE, StrainLife("Man-Ten", unit="strain")),
            "unit='strain'",
            "--unit strain",
        ),
        (
            lambda: fatigue.damage(WAVE + 9, StressLife(3, ultimate_strength=99)),
            "pass zero=0",
            "pass --zero 0",
        ),
        (lambda: fatigue.rainflow([0, np.nan]), "with fatigue.fill_gaps", "with --fill-gaps"),
        (lambda: fatigue.rainflow({"range": [1]}), "as a NumPy array", "with --channels"),
        (lambda: fatigue.edit(WAVE, StressLife(3), slopes=[0]), "of slopes", "of --keep-slopes"),
        (lambda: fatigue.analyze(WAVE, StressLife(3), n_segments=0), "n_segments", "--segments"),
    ],
)
def test_options_are_spelled_for_the_caller(call, in_python, in_command):
    problems = ValueError, fatigue.RecordWarning
    with pytest.raises(problems, match=in_python) as raised:
        call()
    assert "--" not in str(raised.value)
    flags = {name: Flags(flag) for name, flag in FLAGS.items()}
    with command_spelling(flags), pytest.raises(problems, match=in_command) as raised:
        call()
    assert "_" not in str(raised.value)


@pytest.mark.parametrize("signal", ["sea.dat", Signals(["a"], [""], WAVE[:, None])])
def test_a_signal_that_is_not_an_array_is_named(signal):
    message = rf"type is {type(signal).__name__}.*read_signals\(path\).values"
    with pytest.raises(ValueError, match=message):
        fatigue.damage(signal, StressLife(3))
    with pytest.raises(ValueError, match=message):
        plot.record_clusters(signal, fatigue.analyze(WAVE, StressLife(3)))


@pytest.mark.parametrize("fraction", [0, 95])
def test_keep_damage_has_one_range(fraction):
    with pytest.raises(ValueError, match=r"above 0 and at most 1, .* For 95%, write 0\.95"):
        fatigue.edit(WAVE, StressLife(3), fraction)
