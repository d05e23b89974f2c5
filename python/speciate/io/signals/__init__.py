"""Read and write load records: named channels that share one time base."""

from speciate.io.signals.files import check_signals_output, read_signals, write_signals
from speciate.io.signals.signals import Signals

__all__ = ["Signals", "check_signals_output", "read_signals", "write_signals"]
