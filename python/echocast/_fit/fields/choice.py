"""Decides whether a series is trained as a field, and with what layout and size."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace

from echocast._base import checks
from echocast._engine.fields.layout import Layout
from echocast._engine.model import Model, SearchRecord
from echocast._fit import denoising
from echocast._fit.dataset import Dataset
from echocast._fit.fields.keywords import layout_of
from echocast._fit.fields.locality import Probe
from echocast._fit.options import RANGES, SEARCHABLE, TrainingOptions
from echocast._fit.pipeline import require_room
from echocast._fit.tuning import search
from echocast._fit.tuning.sizes import may_choose_size, sized
from echocast._fit.tuning.space import is_default_search
from echocast._fit.tuning.splits import Strategy

_FEWEST_COLUMNS, _FEWEST_ROWS = 16, 100
# A reservoir's size is bounded by the multiplications of the fit, by the bytes of readouts that are
# not shared, and by the samples for each unit.
_WORK, _BYTES, _SAMPLES_PER_UNIT = 3e11, 6e8, 30
_FEWEST_UNITS, _MOST_UNITS = 50, 600
# One reservoir is not tried on more columns than this, if the patches have reached this score.
_MOST_PLAIN_COLUMNS, _GOOD_SCORE = 64, -0.5
_EXACT_SCORE = -4  # of one reservoir, which leaves patches nothing to gain
_CLEAR_LEAD = 0.05  # in the search's score


def train(
    options: TrainingOptions,
    data: Dataset,
    strategy: Strategy,
    n_seeds: int,
    executor: Executor | None,
    prepared: Callable[[Dataset], Dataset],
) -> Model:
    """With patches if they were asked for, or if they were left open and validate better.

    `prepared` has the last word on the data, once their layout is known.
    """
    plain = sized(options, data.fit_ends)

    def with_patches(layout: Layout) -> Model:
        field = prepared(data.with_layout(layout))
        units = _units_for(field) if may_choose_size(options) else options.N_units
        chosen = replace(plain, N_units=units)
        require_room(chosen, field)
        return search.train(chosen, field, strategy, n_seeds, executor)

    if options.asks_for_patches:
        return with_patches(_asked_for(options, data))

    @functools.cache
    def whole() -> Model:
        require_room(plain, data)
        return denoising.train(plain, prepared(data), strategy, n_seeds, executor)

    if (layout := _found(options, data)) is None:
        return whole()
    is_wide = data.series.columns > _MOST_PLAIN_COLUMNS
    has_usual_score = not options.validation_metric
    if not is_wide and has_usual_score and _record(whole()).score < _EXACT_SCORE:
        return whole()
    model = with_patches(layout)
    record = _record(model)
    if is_wide and has_usual_score and record.score < _GOOD_SCORE:
        return model
    bar = _record(whole()).score
    bar -= _CLEAR_LEAD * (1 if has_usual_score else abs(bar))
    return model if record.has_skill and record.score < bar else whole()


def _record(model: Model) -> SearchRecord:
    assert model.search
    return model.search


def _asked_for(options: TrainingOptions, data: Dataset) -> Layout:
    """An unset patch is measured on the data, and with the default search an unset halo too."""
    if options.denoise:
        raise ValueError(
            "denoise=True does not work with patches, as the smoother has one model of all the "
            "columns. Leave it out, and filter noisy histories with stream.assimilate()."
        )
    if not data.input_map.reads_all:
        raise ValueError(
            f"observed_idx={checks.show(list(data.input_map.observed))} does not work with "
            "patches, which read every site. Leave it out, and give stream.assimilate() NaN for "
            "the sites that are not measured."
        )
    layout = layout_of(options, data.series.columns)
    if options.patch_size and (options.halo is not None or not is_default_search(options)):
        return layout
    return Probe(options, data).best()


def _found(options: TrainingOptions, data: Dataset) -> Layout | None:
    """The layout to try on a series that came without one, if its columns act locally."""
    fixed = (*SEARCHABLE, *RANGES, "calibration")
    is_open = may_choose_size(options) and not any(map(options.is_given, fixed))
    is_large = data.series.columns >= _FEWEST_COLUMNS and data.fitted_rows >= _FEWEST_ROWS
    if not (is_open and is_large and data.input_map.reads_all) or options.denoise:
        return None
    probe = Probe(options, data)
    layout = probe.best()
    return layout if probe.is_local(layout) else None


def _units_for(data: Dataset) -> int:
    input_map, rows = data.input_map, data.fitted_rows
    # A wide window needs its units, whatever they cost.
    by_work = max((_WORK / (rows * input_map.patches)) ** 0.5, 200, 4 * input_map.own_inputs)
    by_memory = (_BYTES / 16 * input_map.samples_per_row / input_map.patches) ** 0.5
    by_samples = rows * input_map.samples_per_row / _SAMPLES_PER_UNIT
    return max(int(min(by_work, by_memory, by_samples, _MOST_UNITS)) // 10 * 10, _FEWEST_UNITS)
