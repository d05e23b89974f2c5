"""Load records: named channels on one time base, in a table or an acquisition system's file."""

from speciate.io.signals.files import check_signals_output, read_signals, write_signals
from speciate.io.signals.signals import Signals

__all__ = ["Signals", "check_signals_output", "read_signals", "write_signals"]
