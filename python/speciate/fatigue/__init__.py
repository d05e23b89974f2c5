"""Fatigue analysis of load records: rainflow cycles, damage, damaging events and shorter tests.

A signal has shape (n_samples,) or (n_samples, n_channels), and may be a pandas Series or DataFrame.
"""

from speciate.fatigue.analysis import Analysis, analyze
from speciate.fatigue.conditioning import low_pass, with_loop, with_ramps
from speciate.fatigue.counting import damage, equivalent_load
from speciate.fatigue.cycles import duty_cycle, rainflow, rainflow_matrix
from speciate.fatigue.editing import Edit, edit
from speciate.fatigue.materials import MATERIALS, Material
from speciate.fatigue.models import StrainLife, StressLife
from speciate.fatigue.record import RecordWarning, fill_gaps, find_gaps, find_spikes

__all__ = [
    "MATERIALS",
    "Analysis",
    "Edit",
    "Material",
    "RecordWarning",
    "StrainLife",
    "StressLife",
    "analyze",
    "damage",
    "duty_cycle",
    "edit",
    "equivalent_load",
    "fill_gaps",
    "find_gaps",
    "find_spikes",
    "low_pass",
    "rainflow",
    "rainflow_matrix",
    "with_loop",
    "with_ramps",
]
