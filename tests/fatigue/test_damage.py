import math
from dataclasses import astuple

import numpy as np
import pytest
import rainflow as peer
from scipy.optimize import brentq

from speciate import fatigue
from speciate.fatigue import Material, RecordWarning, StrainLife, StressLife


def close(expected, rel=1e-9):
    return pytest.approx(expected, rel=rel, abs=0)


def wave(low, high):
    return [low, high, low]


@pytest.mark.parametrize("slope", [1, 3, 4.5, 5, 15, 16, 22.3])
def test_relative_damage_is_the_sum_of_powers(road, slope):
    signal = road()[:, 0]
    expected = sum(count * size**slope for size, _, count, *_ in peer.extract_cycles(signal))
    assert fatigue.damage(signal, StressLife(slope)) == close(expected, 1e-12)
    assert "relative" in str(StressLife(slope))


def test_a_curve_with_a_knee():
    curve = {"reference_range": 100, "reference_cycles": 1e6, "knee_cycles": 8e6}  # knee at 50
    assert not StressLife(3, **curve).relative
    assert fatigue.damage(wave(0, 200), StressLife(3, **curve)) == close(8e-6)
    assert fatigue.damage(wave(0, 25), StressLife(3, **curve)) == close(0.5**5 / 8e6)
    limited = StressLife(3, **curve, slope_after_knee=math.inf)
    assert fatigue.damage(wave(0, 49.9), limited) == 0
    assert fatigue.damage(wave(0, 100), limited) == close(1e-6)


@pytest.mark.parametrize("slope", [3, 3.5])
def test_goodman(slope):
    model = StressLife(slope, ultimate_strength=400)
    assert fatigue.damage(wave(0, 200), model) == close((200 / 0.75) ** slope)
    assert fatigue.damage(wave(-200, 0), model) == close(200**slope)
    with pytest.raises(ValueError, match="mean stress is at or above"):
        fatigue.damage(wave(0, 800), model)


def cyclic_stress(strain, material):
    def excess(stress):
        plastic = (stress / material.cyclic_strength) ** (1 / material.hardening_exponent)
        return stress / material.modulus + plastic - abs(strain)

    return math.copysign(brentq(excess, 0, 1e5, xtol=1e-13), strain)


def stress_at(strains, index, material, known):
    """Look back through the history for the start of the branch, with no stack of open loops."""
    here, past = strains[index], strains[:index]
    if index == 0 or abs(here) >= np.abs(past).max():
        return cyclic_stress(here, material)
    sign = np.sign(here - past[-1])
    further = np.flatnonzero(sign * past > sign * here)
    since = max(further[-1] if len(further) else 0, np.argmax(np.abs(past)))
    origin = since + np.argmin(sign * past[since:])
    return known[origin] + 2 * cyclic_stress((here - strains[origin]) / 2, material)


def reference_damage(strains, material, correction):
    modulus, strength, b, ductility, c = astuple(material)[:5]
    stresses = []
    for index in range(len(strains)):
        stresses.append(stress_at(strains, index, material, stresses))
    total = 0.0
    for size, _, count, start, end in peer.extract_cycles(strains):
        at_reversals = stresses[start], stresses[end]
        if correction == "swt" and max(at_reversals) <= 0:
            continue

        def excess(log_reversals, amplitude=size / 2, at_reversals=at_reversals):
            life = math.exp(log_reversals)
            if correction == "swt":
                curve = strength**2 / modulus * life ** (2 * b)
                return (
                    curve + strength * ductility * life ** (b + c) - max(at_reversals) * amplitude
                )
            mean = sum(at_reversals) / 2 if correction == "morrow" else 0
            return (strength - mean) / modulus * life**b + ductility * life**c - amplitude

        total += count * 2 / math.exp(brentq(excess, -5, 600, xtol=1e-13))
    return total


@pytest.mark.parametrize("correction", [None, "morrow", "swt"])
@pytest.mark.parametrize("name", fatigue.MATERIALS)
def test_strain_life_equals_root_finding(name, correction):
    rng = np.random.default_rng(len(name))
    model = StrainLife(name, correction, "strain", zero=0)
    for size, mean in [(3e-4, 0), (2e-3, 1e-3), (2e-3, -4e-3), (2e-2, 0)]:
        strains = rng.normal(mean, size, 200)
        expected = reference_damage(strains, model.material, correction)
        assert fatigue.damage(strains, model) == close(expected)


@pytest.mark.parametrize("correction", ["morrow", "swt"])
@pytest.mark.parametrize("seed", range(6))
def test_a_repeated_strain_record_is_in_its_steady_state(correction, seed):
    strains = np.random.default_rng(seed).normal(5e-4 * (seed - 3), 2e-3, 40)
    model = StrainLife("Man-Ten", correction, "strain")
    twice, thrice = (
        reference_damage(np.tile(strains, n), model.material, correction) for n in (2, 3)
    )
    assert fatigue.damage(strains, model, "repeat") == close(thrice - twice)


def test_memory_lasts_across_blocks():
    strains = np.random.default_rng(0).normal(0, 2e-3, 300)
    stretched = np.interp(np.arange(299 * 128 + 1) / 128, np.arange(300), strains)
    model = StrainLife("SAE 1045", "swt", "strain")
    assert fatigue.damage(stretched, model) == close(
        reference_damage(strains, model.material, "swt")
    )


def test_swt_gives_no_damage_in_compression():
    model = StrainLife("SAE 1045", "swt", "microstrain", zero=0)
    assert fatigue.damage([-900, -500] * 5, model) == 0


def test_units_and_names_are_only_spellings(road):
    signal = road()[:, 0]
    expected = close(fatigue.damage(signal, StrainLife("SAE 1045", "swt", "microstrain")))
    assert fatigue.damage(signal / 1e4, StrainLife("sae-1045", "swt", "percent")) == expected
    in_gpa = Material(206, 0.948, -0.092, 0.26, -0.445, 1.258, 0.208)
    assert fatigue.damage(signal / 1e6, StrainLife(in_gpa, "swt", "strain")) == expected


def test_the_unit_of_strain_is_required_and_checked(road):
    with pytest.raises(ValueError, match="unit must be one of"):
        StrainLife("SAE 1045")
    with pytest.raises(ValueError, match="Check that unit='strain' is correct"):
        fatigue.damage(road(), StrainLife("SAE 1045", unit="strain"))
    with pytest.warns(RecordWarning, match="less than one microstrain"):
        fatigue.damage(road() / 1e6, StrainLife("SAE 1045", unit="microstrain"))


def test_a_gauges_offset(road):
    signal = road(rms=100)[:, 0]
    plain, swt = (StrainLife("SAE 1045", name, "microstrain") for name in (None, "swt"))
    assert fatigue.damage(signal + 5000, plain) == close(fatigue.damage(signal, plain))
    with pytest.warns(RecordWarning, match="offset of the gauge"):
        fatigue.damage(signal + 5000, swt)
    zeroed = StrainLife("SAE 1045", "swt", "microstrain", zero=5000)
    assert fatigue.damage(signal + 5000, zeroed) == close(fatigue.damage(signal, swt))


def test_each_channel_has_its_own_model_and_damage(road):
    values, models = (
        road(channels=2),
        [StressLife(3), StrainLife("RQC-100", "morrow", "microstrain")],
    )
    expected = [fatigue.damage(x, model) for x, model in zip(values.T, models, strict=True)]
    assert fatigue.damage(values, models).tolist() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: StressLife(-5), "slope must be .* from 1 to 100"),
        (lambda: StressLife(5, reference_range=100), "together"),
        (lambda: StressLife(5, knee_cycles=1e7), "knee_cycles needs reference_range"),
        (lambda: StrainLife("cheese", unit="strain"), "Use SAE 1045"),
        (lambda: StrainLife("SAE 1045", "walker", "strain"), "correction must be"),
        (lambda: Material(206, 948, -0.092, 0.26, -0.445, 1258, 0.208), "same unit"),
        (lambda: Material(206e3, 948, 0.092, 0.26, -0.445, 1258, 0.208), "strength_exponent"),
        (lambda: fatigue.damage([0, 1], 5), "must be a StressLife"),
        (lambda: fatigue.damage([0, 1], [StressLife(3)] * 2), "2 models for 1"),
        (lambda: fatigue.damage([0, 1], StressLife(3), "drop"), "residue must be"),
        (lambda: fatigue.damage([0, 1e50], StressLife(10)), "too large for a float"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
