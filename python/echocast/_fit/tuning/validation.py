"""The tests that every candidate of one search is put to."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._engine.network import Readout
from echocast._fit.dataset import Dataset
from echocast._fit.options import TrainingOptions
from echocast._fit.tuning import leak
from echocast._fit.tuning.folds import HELD_PARTS, Folds, Rows, fold_steps, spread_out
from echocast._fit.tuning.scoring import Judge
from echocast._fit.tuning.splits import Split, Strategy, make_splits

# Folds share vector lanes, so many cost little; a few would mislead the search.
_STARTS = 64
_LONGEST_RUN = 5000
# After only N_wash steps, the folds would favour a leak too fast to average the noise away.
_EARLIER_STEPS = 400
# Wide data get fewer runs, so that the forecasts of one test stay under this many values.
_MOST_VALUES = 20_000_000
# Past this many rows, and this many for each feature, candidates are fitted to a sample. It is
# made of long stretches: noise cancels between neighbouring rows, and is far worse without them.
_MOST_ROWS, _ROWS_PER_FEATURE, _STRETCH = 50_000, 100, 1000
# Each row of a field gives a sample for each patch, so far fewer are taken, in short stretches.
_FIELD_SAMPLES, _FIELD_SAMPLES_PER_FEATURE, _FEWEST_FIELD_ROWS = 12_000, 15, 100
# A field this wide counts as one series, and a wider one as that many more.
_SITES_PER_RUN = 4


@dataclass(frozen=True, eq=False)
class Test:
    """The folds of one split, and which of the groups of rows it is fitted to."""

    groups: list[int]
    folds: Folds
    truth: Array


class Validation:
    """It does not change once built, and can be sent to other processes."""

    def __init__(self, options: TrainingOptions, data: Dataset, strategy: Strategy) -> None:
        self.data = data
        # Only what a training needs, as the rest may hold code that cannot be sent.
        self.options = TrainingOptions(
            N_wash=options.N_wash,
            readout_input=options.readout_input,
            readout_features=options.readout_features,
            calibration=options.calibration,
        )
        features = options.feature_map.size(options.N_units, data.input_map.own_inputs)
        samples = data.input_map.samples_per_row
        self.may_skip_tikhs = (
            options.tikh_range == TrainingOptions.tikh_range
        )  # never the caller's own
        self.judge = Judge.of(data, options.validation_metric)
        rows, total = Rows(data, options.N_wash), data.fitted_rows
        steps = fold_steps(options, data, rows)
        self.scored = self.judge.scored_steps(steps)
        splits = make_splits(strategy, total, features / samples, steps, options.N_folds)
        # A fold that was lengthened to see a cycle would leave few starts, so it may run on.
        held_steps = steps if options.t_val else min(steps, max(total // HELD_PARTS, 1))
        starts = [_possible_starts(held, steps, held_steps, rows) for _, held in splits]
        usable = [at for at, each in enumerate(starts) if len(each)]
        if not usable:
            raise ValueError(
                f"data is too short for one validation fold: no validation row has {steps} more "
                "in its segment. Lower t_val, or use longer segments."
            )
        fewest = min(len(splits[at][0]) for at in usable)
        if options.t_val and fewest < total / 5:
            checks.warn(
                f"t_val={options.t_val} leaves a validation split only {fewest} of {total} rows "
                "to fit, so the search may mislead. Lower t_val."
            )
        most, stretch = max(_MOST_ROWS, _ROWS_PER_FEATURE * features), _STRETCH
        if data.input_map.layout:
            wanted = max(
                _FIELD_SAMPLES if samples > 1 else 0, _FIELD_SAMPLES_PER_FEATURE * features
            )
            most = max(wanted // samples, _FEWEST_FIELD_ROWS)
            stretch = max(most // _FEWEST_FIELD_ROWS, 1)
        self.share = min(most / total, 1.0)
        self.group_of, members = _group_rows(
            [splits[at] for at in usable], total, self.share, stretch
        )
        self._rows, self._steps, self._splits = rows, steps, len(splits)
        self._starts = list(zip(members, (starts[at] for at in usable), strict=True))
        self._earlier_steps = min(steps, _EARLIER_STEPS) if leak.is_open(options) else 0
        self.tests = self._tests(max(_affordable(data, _STARTS, steps), options.N_folds or 0))
        truth = np.concatenate([test.truth for test in self.tests])
        self.no_skill = _score_without_skill(self.judge, truth)
        self._least_lively = float(self.judge.liveliness(truth).min())
        self.long_runs, self.last_runs = _long_runs(data, rows, self.judge, steps)

    def with_starts(self, count: int) -> Self:
        """The same splits, with up to that many folds."""
        other = copy.copy(self)
        other.tests = self._tests(_affordable(self.data, count, self._steps))
        return other

    def _tests(self, count: int) -> list[Test]:
        tests = []
        for groups, possible in self._starts:
            starts = spread_out(possible, -(-count // self._splits))
            folds = self._rows.folds(starts, self._steps, self._earlier_steps)
            tests.append(Test(groups, folds, self._rows.truth(starts, self.scored)))
        return tests

    def after_long_runs(
        self, score: float, readout: Readout, runs: Folds, threads: int
    ) -> tuple[float, str]:
        """The score, made worse if the model blows up or collapses, and which of these it does."""
        forecasts = runs.forecast(readout, runs.wash(readout.network, threads), threads)
        if share := self.judge.strays(forecasts, np.arange(runs.steps)):
            return self.rejected(share), "blows up"
        ends = forecasts[:, -runs.steps // 4 :]
        if (self.judge.liveliness(ends) < 0.2 * self._least_lively).any():
            # The best forecast of noise does settle on the mean, so this only costs some skill.
            return self.halved(score), "collapses"
        return score, ""

    def handicapped(self, score: float, drive: float) -> float:
        """Of two that score nearly alike, the reservoir that is driven less hard is preferred.

        It is closer to linear, so it has less freedom to fit noise, and holds better on new data.
        """
        if self.judge.metric:
            return score
        return float(score + 0.05 * np.clip(self.no_skill - score, 0, 1) * np.log10(drive))

    def halved(self, score: float) -> float:
        return max(score, (score + self.no_skill) / 2)

    def rejected(self, share_astray: float) -> float:
        """Worse than forecasting the mean, and the more so the more runs went astray."""
        return float(self.no_skill + max(abs(self.no_skill), 1) * (1 + share_astray))


def _affordable(data: Dataset, runs: int, steps: int) -> int:
    if data.input_map.layout:
        runs = runs * _SITES_PER_RUN // data.series.columns
    values = (steps + data.first_target) * data.input_map.scaling.shape[1]
    return max(min(runs, _MOST_VALUES // values), 2)


def _score_without_skill(judge: Judge, truth: Array) -> float:
    """That of forecasting the mean."""
    score = judge.score(np.broadcast_to(judge.scaling[0], truth.shape), truth)
    if judge.metric and not any(
        np.isfinite(judge.score(guess, truth)) for guess in (truth, truth[:, ::-1])
    ):
        raise ValueError(
            "validation_metric is not finite even for the data themselves. Use one that is "
            "defined on all of them, such as an absolute error in place of a relative one."
        )
    return score if np.isfinite(score) else 1.0  # a correlation is not, for a constant forecast


def _long_runs(data: Dataset, rows: Rows, judge: Judge, steps: int) -> list[Folds]:
    """A few for each new leader, and more for the final model."""
    # A series with a trend has no long-run behaviour to check, far beyond its own length.
    has_trend = (judge.drift * max(data.fit_ends) > 0.6 * np.ptp(judge.extent, axis=0)).any()
    reach = max(int(rows.lengths.max()) // 2, steps, 8) if has_trend else _LONGEST_RUN
    starts = np.arange(data.fitted_rows)[::-1]
    sizes = (8, min(max(2 * steps, 2000), reach)), (32, min(_LONGEST_RUN, reach))
    return [
        _with_harder_exog(
            rows.folds(spread_out(starts, _affordable(data, runs, length)), length), data
        )
        for runs, length in sizes
    ]


def _with_harder_exog(runs: Folds, data: Dataset) -> Folds:
    """Records get broken, so long runs stretch the covariates that have tails by a third.

    Flags and calendar terms, which cannot leave their range, and parameters stay as they are.
    """
    if runs.exog is None:
        return runs
    mean, deviation = data.input_map.scaling[:, data.series.columns :]
    low, high = runs.exog.min(axis=(0, 1)), runs.exog.max(axis=(0, 1))
    is_flag = ((runs.exog == low) | (runs.exog == high)).all(axis=(0, 1))
    has_tails = (np.maximum(high - mean, mean - low) > 2 * deviation) & ~is_flag
    has_tails[len(mean) - data.input_map.parameters :] = False
    return replace(runs, exog=runs.exog + np.where(has_tails, (runs.exog - mean) / 3, 0))


def _possible_starts(held: Array, steps: int, held_steps: int, rows: Rows) -> Array:
    """Rows from which a fold stays in its segment and, if any do, for `held_steps` in `held`."""
    fits = rows.room_after(held) >= steps
    last_rows = np.append(held, np.full(held_steps - 1, -1))[held_steps - 1 :]
    stays = fits & (last_rows == held + held_steps - 1)
    return held[stays if stays.any() else fits]


def _group_rows(
    splits: list[Split], total: int, share: float, stretch: int
) -> tuple[Array, list[list[int]]]:
    """Rows that the same splits fit form a group, which is factored once. Unused rows get -1."""
    used = np.zeros((len(splits), total), bool)
    labels = np.zeros(total, int)
    for fitted, (rows, _) in zip(used, splits, strict=True):
        fitted[rows] = np.arange(len(rows)) // stretch * share % 1 < share
        labels = np.unique(2 * labels + fitted, return_inverse=True)[1]
    if not used.any(axis=0).all():
        labels -= 1
    return labels, [np.unique(labels[fitted]).tolist() for fitted in used]
