"""Brings a fit's models up to date with their tracks, and fits those again that need it."""

from collections.abc import Sequence
from dataclasses import replace

from echocast._base import checks
from echocast.forecasting import jobs
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.series_model import SeriesModel
from echocast.forecasting.tables import ids
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.tracks import Track
from echocast.forecasting.training import Trainer, Work

# In larger pools one row counts for nothing, and fitting all their series again would take long.
_MOST_POOLED_AGAIN = 200_000


def following(
    fitted: Fitted, tracks: dict[Key, Track], added: list[Track], executor: jobs.Runner | None
) -> Fitted:
    """With these tracks of its series, and new ones. It is the same object if none has changed."""
    moved, work, is_pool_outdated = [], {}, False
    for key, track in tracks.items():
        model = fitted.series[key]
        if (first_change := track.first_change(model.track)) is None:
            continue
        if rows := model.rows_to_refit(track, first_change):
            pooled_rows = model.pooled_end - track.start if model.pooled_end else 0
            work[key] = Work(track.from_zero(), rows, pooled_rows)
            is_pool_outdated |= bool(pooled_rows) and first_change < model.pooled_end
        else:
            moved.append(model.on(track))
    work |= {track.key: Work(track, track.end, 0) for track in added}
    if not (moved or work):
        return fitted
    result = _with(fitted, moved)
    if is_pool_outdated and _can_pool_again(fitted):
        every = {key: Work(m.track, m.fitted_end, m.pooled_end) for key, m in result.series.items()}
        result = refitted(result, list((every | work).values()), executor, pool_again=True)
    elif work:
        result = refitted(result, list(work.values()), executor)
    _remark_on_wild(
        [key for key in tracks if result.series[key] is not fitted.series[key]], result, fitted
    )
    return result


def refitted(
    fitted: Fitted, work: Sequence[Work], executor: jobs.Runner | None, pool_again: bool = False
) -> Fitted:
    trainer = Trainer(fitted.options, fitted.reading.columns, executor)
    if pool_again:
        trainer.learn_pools(work)
    else:
        trainer.pools, trainer.library = fitted.pools, dict(fitted.library)
    models = trainer.fit(work)
    return _with(replace(fitted, library=trainer.library, pools=trainer.pools), models)


def _with(fitted: Fitted, models: list[SeriesModel]) -> Fitted:
    settled = {model.track.key: model for model in fitted.engine.settled(models)}
    return replace(fitted, series=fitted.series | settled)


def _can_pool_again(fitted: Fitted) -> bool:
    models = fitted.series.values()
    has_all_rows = all(model.track.start == 0 for model in models)
    return (
        bool(fitted.pools)
        and has_all_rows
        and sum(model.fitted_end for model in models) <= _MOST_POOLED_AGAIN
    )


def _remark_on_wild(keys: list[Key], now: Fitted, before: Fitted) -> None:
    counts = ((key, now.series[key].outliers) for key in keys)
    if wild := [key for key, count in counts if count and count > before.series[key].outliers]:
        checks.warn(
            f"{ids.subject(wild)}: a value far beyond all the others is left out, as a gap is."
        )
