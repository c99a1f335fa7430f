"""From files to validated data, with their audit, flags and classical scores."""

from mixdisc.data.audit import Audit
from mixdisc.data.files.export import (
    csv_bytes,
    protect_inputs,
    spreadsheet_safe,
    write_bytes,
    write_csv,
)
from mixdisc.data.instruments import INSTRUMENTS, Instrument
from mixdisc.data.rates import odds_against, trial_rates
from mixdisc.data.readers.choices import read_choices
from mixdisc.data.readers.indifference import read_indifference
from mixdisc.data.readers.meaning.item_tables import instrument
from mixdisc.data.readers.reading import read
from mixdisc.data.records import ChoiceData, Data, IndifferenceData
from mixdisc.data.scores.classical import cronbach_alpha, score
from mixdisc.data.scores.flags import describe_flags, flag_nonsystematic

__all__ = [
    "INSTRUMENTS",
    "Audit",
    "ChoiceData",
    "Data",
    "IndifferenceData",
    "Instrument",
    "cronbach_alpha",
    "csv_bytes",
    "describe_flags",
    "flag_nonsystematic",
    "instrument",
    "odds_against",
    "protect_inputs",
    "read",
    "read_choices",
    "read_indifference",
    "score",
    "spreadsheet_safe",
    "trial_rates",
    "write_bytes",
    "write_csv",
]
