"""Many series at once: what they share, and the quick paths against plain references."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from echocast.forecasting import results
from echocast.forecasting.options import Options
from echocast.forecasting.tables import groups, ids, panel, reading
from echocast.forecasting.tables.roles import Roles
from echocast.forecasting.tables.times import frequency, timeline
from echocast.forecasting.tables.times.timeline import DAY
from numpy.testing import assert_array_equal


def fleet(freq="MS", zone=None, count=12):
    """Of three different spans of time."""
    times = pd.date_range("2021-03-01", periods=40, freq=freq, tz=zone)
    random = np.random.default_rng(0)
    spans = [times[n % 3 : 40 - n % 3] for n in range(count)]
    return pd.concat(
        pd.DataFrame({"id": f"s{n}", "ds": span, "y": random.normal(size=len(span))})
        for n, span in enumerate(spans)
    )


def read(table):
    return reading.read_first(table, Roles(None, None, None, None), None, Options().hints)


def test_series_with_equal_times_share_the_work(monkeypatch):
    calls, infer = [], frequency.infer
    monkeypatch.setattr(frequency, "infer", lambda *given: calls.append(given) or infer(*given))
    tracks, _ = panel.first_tracks(*read(fleet().sample(frac=1, random_state=0)))
    assert len(calls) == len({id(track.timeline) for track in tracks}) == 3


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("freq", ["MS", "B", "D", "h"])
def test_the_times_of_blocks(freq, zone):
    tracks, how = panel.first_tracks(*read(fleet(freq, zone)))
    keys, counts = [track.key for track in tracks], np.arange(len(tracks)) * 70
    blocks = results.times_of([t.timeline for t in tracks], [t.end for t in tracks], counts)
    each = [t.timeline.at(t.end + np.arange(n)) for t, n in zip(tracks, counts, strict=True)]
    table = results.table_of(how.columns, keys, blocks, [])
    assert table["id"].tolist() == np.repeat([key[0] for key in keys], counts).tolist()
    assert pd.Index(table["ds"]).equals(each[0].append(each[1:]))


def test_a_change_among_appended_rows_is_found():
    series, how = read(fleet(count=1))
    rows, (track,) = series[0], panel.first_tracks(series, how)[0]
    longer = track.with_rows(rows[:2], np.array([40, 43]), 44, how)
    assert longer.first_change(track) == 40
    assert_array_equal(np.isnan(longer.values[40:, 0]), [False, True, True, False])
    assert longer.with_rows(rows[:1], np.array([7]), 44, how).first_change(track) == 7
    assumed = longer.assumed.copy()
    assumed[9] = True
    assert replace(longer, assumed=assumed).first_change(track) == 9


@pytest.mark.parametrize("rule", ["1", "31", "BME", "SMS-15", "SME-27", "WOM-2TUE", "LWOM-FRI"])
def test_the_nearest_day_of_a_rule(rule):
    days, numbers = np.arange(-4000, 4000), np.arange(-300, 300)
    nearest = numbers[np.abs(timeline.rule_days(rule, numbers) - days[:, None]).argmin(axis=1)]
    assert_array_equal(timeline.nearest_days(rule, days * DAY + 5), nearest)


def test_groups_agree_with_pandas():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 6, (300, 3)))
    codes = groups.numbered_together([table[0], table[1]])
    assert_array_equal(codes, table.groupby([0, 1], sort=False).ngroup())
    assert_array_equal(groups.first_rows(codes), np.flatnonzero(~table.duplicated([0, 1])))
    assert_array_equal(groups.in_order(codes, table[2].to_numpy()), np.lexsort([table[2], codes]))
    assert groups.count(table[2].where(table[2] > 0)) == 5


def test_an_id_keeps_the_type_that_the_fit_had():
    assert repr(ids.recognised([(1.0,), ("2",), (3,)], {(1,), (2,)})) == "[(1,), (2,), (3,)]"
    assert repr(ids.recognised([(1.0,)], {(1,), (2,)})) == "[(1,)]"
