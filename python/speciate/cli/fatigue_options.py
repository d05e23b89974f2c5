"""The options of `speciate fatigue`: their declarations, types and valid combinations."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from speciate._messages import listed
from speciate.cli import options as common
from speciate.cli.options import COUNT, PATH, Number, option_group, output_option
from speciate.cli.output import note

DEFAULT_KEEP_DAMAGE = 0.95
_DEFAULT_BINS = 32
_TABLE_SUFFIXES = ".csv, .tsv, .txt, .dat, .xlsx or .parquet"
#: Any of these options asks for a shortened record (an edit).
EDIT_OPTIONS = ("keep_damage", "keep_slopes", "window", "output", "cuts", "ramp", "loop")
_STRESS_LIFE_OPTIONS = ("reference", "knee", "slope_after_knee", "cutoff", "ultimate")
_STRAIN_LIFE_OPTIONS = ("unit", "correction")
_STRAIN_UNITS = ("microstrain", "percent", "strain")
_POSITIVE = Number(0, 1e100, exclude_low=True)  # The upper limit prevents overflow.
_RATE = Number(1e-12, 1e12)
_REPEATS = Number(1, 1e15)


def _parse_numbers(_ctx: click.Context, _: click.Parameter, text: str | None) -> list[float] | None:
    """Parse an option's comma-separated numbers, or return None if the option was not given."""
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"Expected numbers such as 3,5, but got {text!r}.") from None


_choice = partial(click.Choice, case_sensitive=False)
_channels = partial(option_group("Channels"), multiple=True, metavar="A,B,...")
_per_channel = partial(
    option_group("Channel settings (one value for all channels, or one per channel)"),
    callback=_parse_numbers,
    metavar="X[,X...]",
)
_sn_curve = option_group("S-N curve (stress-life)")
_sn_number = partial(_sn_curve, type=float)
_strain_life = option_group("Strain-life curve")
_counting = option_group("Counting")
_duty = option_group("Duty cycle")
_shortening = option_group("Shortening (a smooth blend, or join, replaces each removed interval)")
_clustering = option_group("Segments and clusters")
_repair = partial(option_group("Repairing the record"), is_flag=True)
_output_file = partial(output_option, type=PATH)

fatigue_options = common.combined_options(
    _channels(
        "--channels",
        help="The channels to use, by name or by number from 1. In a table, the time column has a "
        "number too.  "
        "[default: every numeric column except timestamps and row numbers]",
    ),
    _channels("--uncounted", help="Channels, such as speed, that are shortened but not counted."),
    _per_channel(
        "--scale-factor",
        help="Multiply the values by this factor before counting. The shortened record (-o) keeps "
        "the file's units.",
    ),
    _per_channel("--low-pass", help="Apply a low-pass filter with this cutoff in Hz (0 for none)."),
    _per_channel("--gate", help="Skip cycles whose range, after --scale-factor, is below this."),
    _per_channel(
        "--zero",
        help="The reading at no load, in the file's unit. Mean-stress corrections and --ramp use "
        "it.  [default: 0]",
    ),
    _sn_curve(
        "--slope",
        callback=_parse_numbers,
        metavar="M[,M...]",
        help="The slope of the S-N curve, such as 5, or one slope per channel. Without "
        "--reference, the damage is relative: it compares records, and predicts no life.",
    ),
    _sn_curve(
        "--reference",
        type=(float, float),
        metavar="RANGE CYCLES",
        help="A point on the S-N curve: a range, and its number of cycles to failure.",
    ),
    _sn_number("--knee", metavar="CYCLES", help="The life at which the S-N slope changes."),
    _sn_number(
        "--slope-after-knee",
        metavar="M",
        help="The slope beyond the knee, or inf for an endurance limit.  [default: 2 x slope - 1]",
    ),
    _sn_number("--cutoff", metavar="CYCLES", help="Ranges with a life above this do no damage."),
    _sn_number(
        "--ultimate", metavar="STRENGTH", help="The tensile strength, for Goodman's correction."
    ),
    _strain_life(
        "--material", metavar="NAME", help="The steel: 'SAE 1045', 'SAE 1005', Man-Ten or RQC-100."
    ),
    _strain_life(
        "--constants",
        callback=_parse_numbers,
        metavar="E,SF,B,EF,C,K,N",
        help="Use your own material: Young's modulus, and then the coefficient and exponent of "
        "fatigue strength, fatigue ductility and cyclic hardening. Give E, SF and K in one unit.",
    ),
    _strain_life("--unit", type=_choice(_STRAIN_UNITS), help="The unit of the strain (required)."),
    _strain_life(
        "--correction",
        type=_choice(["none", "morrow", "swt"]),
        help="The mean-stress correction; swt is Smith-Watson-Topper.  [default: none]",
    ),
    _counting(
        "--residue",
        type=_choice(["half", "repeat"]),
        default="half",
        help="Count the rainflow residue as half cycles, or close it into full cycles as in a "
        "repeated record.  [default: half]",
    ),
    _counting(
        "--equivalent-cycles",
        type=Number(1e-12, 1e100),
        metavar="N",
        help="The number of cycles of the damage-equivalent load.  [default: one per second, or a "
        "million if the sample rate is unknown]",
    ),
    _counting("--rate", type=_RATE, metavar="HZ", help="The sample rate.  [default: the file's]"),
    _duty("--repeats", type=_REPEATS, metavar="N", help="Count FILE as played N times in a row."),
    _duty(
        "--then",
        type=(PATH, _REPEATS),
        multiple=True,
        metavar="FILE N",
        help="Add another file, played N times, to the duty cycle. Give this once for each file.",
    ),
    _shortening(
        "--keep-damage",
        type=Number(0, 1, exclude_low=True),
        metavar="FRACTION",
        help="Shorten the record, and keep this fraction of each channel's damage.  "
        f"[default with -o: {DEFAULT_KEEP_DAMAGE}]",
    ),
    _shortening(
        "--keep-slopes",
        callback=_parse_numbers,
        metavar="M[,M...]",
        help="Keep the same fraction of the damage at these S-N slopes too.",
    ),
    _shortening(
        "--keep-stroke/--free-stroke",
        default=None,
        help="Treat every counted channel (--keep-stroke) or none (--free-stroke) as an "
        "acceleration. If any channel is one, the whole record stays longer, so that the stroke "
        "(the peak-to-peak displacement of the test rig) hardly grows.  [default: decided for each "
        "channel by its unit, name or frequency content]",
    ),
    _shortening(
        "--ramp", type=_POSITIVE, metavar="SECONDS", help="Add a ramp from no load at each end."
    ),
    _shortening(
        "--loop", type=_POSITIVE, metavar="SECONDS", help="Blend the end into the start, to loop."
    ),
    _shortening(
        "--window",
        type=Number(2, integer=True),
        metavar="SAMPLES",
        help="Keep or remove the record in windows of this length. Longer ones give fewer cuts.",
    ),
    _clustering(
        "-k",
        "--clusters",
        type=COUNT,
        default=3,
        metavar="N",
        help="The number of clusters of segments.  [default: 3]",
    ),
    _clustering(
        "--classic", is_flag=True, help="Reproduce the paper of Nopiah et al., with its algorithm."
    ),
    _clustering("--segments", type=COUNT, metavar="N", help="Split into at most N segments."),
    _clustering(
        "--equal-segments",
        is_flag=True,
        help="Use segments of equal length instead of segments split at peaks and valleys.",
    ),
    common.seed_option(_clustering),
    _repair("--fill-gaps", help="Interpolate linearly over missing values (see --keep-zeros too)."),
    _repair(
        "--keep-zeros",
        help="Treat runs of zeros as real load. By default, a jump of all channels to zero is "
        "taken for missing values if it is at an end of the record, or if zero is a channel's "
        "minimum or maximum.",
    ),
    _repair("--remove-spikes", help="Interpolate linearly over spikes."),
    _output_file(
        "-o",
        "--output",
        help=f"Write the shortened record as {_TABLE_SUFFIXES}, or as RPC-III (.rsp, .rpc, .rpc3).",
    ),
    _output_file("--table", help=f"Write the table of segments as {_TABLE_SUFFIXES}."),
    _output_file(
        "--cuts",
        help="Write a table with the start and stop of each interval removed from the original, "
        "and of the blend (join) that replaces it in the shortened record.",
    ),
    _output_file("--cycles", help="Write the table of rainflow cycles."),
    _output_file("--matrix", help="Write the rainflow matrix, with one row per non-empty bin."),
    output_option(
        "--bins",
        type=Number(1, 1024, integer=True),
        default=_DEFAULT_BINS,
        metavar="N",
        help="The number of range bins, and of mean bins, for --matrix.  [default: 32]",
    ),
    output_option(
        "--bin-width", type=_POSITIVE, metavar="X", help="Use bins of this width instead of --bins."
    ),
    common.json_option,
    common.report_option,
    common.reading_options,
)


@dataclass(frozen=True)
class FatigueOptions:
    """The values of FILE and of the `fatigue_options`, whose help describes them."""

    file: Path
    channels: tuple[str, ...]
    uncounted: tuple[str, ...]
    scale_factor: list[float] | None
    low_pass: list[float] | None
    gate: list[float] | None
    zero: list[float] | None
    slope: list[float] | None
    reference: tuple[float, float] | None
    knee: float | None
    slope_after_knee: float | None
    cutoff: float | None
    ultimate: float | None
    material: str | None
    constants: list[float] | None
    unit: str | None
    correction: str | None
    residue: str
    equivalent_cycles: float | None
    rate: float | None
    repeats: float | None
    then: tuple[tuple[Path, float], ...]
    keep_damage: float | None
    keep_slopes: list[float] | None
    keep_stroke: bool | None
    ramp: float | None
    loop: float | None
    window: int | None
    clusters: int
    classic: bool
    segments: int | None
    equal_segments: bool
    seed: int
    fill_gaps: bool
    keep_zeros: bool
    remove_spikes: bool
    output: Path | None
    table: Path | None
    cuts: Path | None
    cycles: Path | None
    matrix: Path | None
    bins: int
    bin_width: float | None
    as_json: bool
    report: Path | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    header: bool | None
    skip_rows: int
    sheet: str | None

    @property
    def is_duty_cycle(self) -> bool:
        """Whether FILE is repeated, or followed by other files."""
        return bool(self.repeats or self.then)

    @property
    def files(self) -> list[Path]:
        """FILE, followed by the files of `--then`."""
        return [self.file, *(file for file, _ in self.then)]

    @property
    def file_repeats(self) -> list[float]:
        """The number of repeats of each of the `files`."""
        return [self.repeats or 1.0, *(n_repeats for _, n_repeats in self.then)]

    def flags_used(self, *names: str) -> list[str]:
        """Return the flags, such as "--low-pass", of those of the named options that are set."""
        return [_flag(name) for name in names if getattr(self, name) not in (None, ())]

    def check(self) -> None:
        """Raise a UsageError if an option is missing, or conflicts. Warn if one has no effect."""
        curves = self.flags_used("slope", "material", "constants")
        if len(curves) != 1:
            raise click.UsageError(
                "Give exactly one life curve: --slope (such as 5) for an S-N curve, or --material "
                "or --constants, with --unit, for a strain-life curve."
            )
        incompatible = _STRAIN_LIFE_OPTIONS if self.slope else _STRESS_LIFE_OPTIONS
        if flags := self.flags_used(*incompatible):
            advice = {
                "--correction": " For Goodman's mean-stress correction, pass --ultimate.",
                "--ultimate": " For a mean-stress correction, pass --correction.",
            }.get(flags[0], "")
            raise click.UsageError(f"{flags[0]} cannot be used with {curves[0]}.{advice}")
        if not self.slope and self.unit is None:
            raise click.UsageError(f"{curves[0]} needs --unit, one of {listed(_STRAIN_UNITS)}.")
        if self.constants and len(self.constants) != 7:
            raise click.UsageError(
                f"--constants needs 7 numbers (E,SF,B,EF,C,K,N), but got {len(self.constants)}."
            )
        prerequisites = {"knee": "reference", "cutoff": "reference", "slope_after_knee": "knee"}
        for name, prerequisite in prerequisites.items():
            if self.flags_used(name) and not self.flags_used(prerequisite):
                raise click.UsageError(f"{_flag(name)} needs {_flag(prerequisite)}.")
        if self.is_duty_cycle and (flags := self.flags_used(*EDIT_OPTIONS, "table")):
            raise click.UsageError(
                f"{flags[0]} cannot be used with a duty cycle (--repeats or --then). Shorten or "
                "segment each record separately."
            )
        if self.ramp and self.loop:
            raise click.UsageError("--ramp and --loop cannot be used together.")
        if not self.matrix and (self.bin_width or self.bins != _DEFAULT_BINS):
            note("Warning: --bins and --bin-width have no effect without --matrix.")
        if self.keep_stroke is not None and not self.flags_used(*EDIT_OPTIONS):
            note("Warning: --keep-stroke and --free-stroke have no effect without --keep-damage.")


def _flag(name: str) -> str:
    return "-o/--output" if name == "output" else "--" + name.replace("_", "-")
