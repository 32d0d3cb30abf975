"""The size and washout that suit the length of the data."""

from dataclasses import replace
from typing import TypeVar

from echocast._fit.options import TrainingOptions
from echocast._fit.tuning.space import is_default_search

Options = TypeVar("Options", bound=TrainingOptions)

# Data are short if the usual washout leaves no more rows than this.
_SHORT = 500


def may_choose_size(options: TrainingOptions) -> bool:
    # A matrix, or a builder's options, may suit one size only.
    fixes_size = ("N_units", "recurrent_initializer", "feedback_initializer")
    return is_default_search(options) and not any(map(options.is_given, fixes_size))


def sized(options: Options, lengths: list[int]) -> Options:
    """With the N_units and N_wash, unless given, for segments with these rows to fit.

    Only for the default search: values and lists that a caller chose suit the usual sizes.
    """
    if not is_default_search(options):
        return options
    if max(lengths) <= options.N_wash:  # too short to learn from, which the caller reports
        return options
    units, washout, rows = options.N_units, options.N_wash, sum(lengths)
    if not options.is_given("N_wash"):
        washout = min(washout, round((5 * max(lengths)) ** 0.5))
    if rows - TrainingOptions.N_wash <= _SHORT and may_choose_size(options):
        # The penalty keeps a wide reservoir from overfitting, and on few rows it costs little.
        units = 40 + rows // 2
    return replace(options, N_units=units, N_wash=washout)
