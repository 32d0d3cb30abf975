"""The saved form of one series' ensemble: plain fields, and places in a pool for its arrays."""

import itertools
from collections.abc import Iterator

import numpy as np

from echocast._base import records, rules
from echocast._base.rules import NonNegative, Whole
from echocast._engine.divergence import Bounds
from echocast._engine.network import Network
from echocast._engine.parts import FeatureMap, Hyperparameters
from echocast._storage import parts
from echocast._storage.archive import Header, require
from echocast._storage.pool import Pool
from echocast.forecasting.models.blend import Blend
from echocast.forecasting.models.ensemble import Ensemble
from echocast.forecasting.models.inputs import Encoder
from echocast.forecasting.models.intervals import Spread
from echocast.forecasting.models.member import Member, NetworkPredictor, Predictor
from echocast.forecasting.models.recipes import NetworkRecipe, Recipe
from echocast.forecasting.models.smoother import Smoother
from echocast.forecasting.models.transform import Transform
from echocast.forecasting.seasonality import Calendar

_WEIGHTS = ("W_data", "W_indices", "W_indptr", "Win", "scaling", "extent")


def describe(ensemble: Ensemble, pool: Pool) -> Header:
    saved = {k: v for k, v in vars(ensemble).items() if k not in ("calendar", "members")}
    for name in "encoder", "spread", "blend":
        saved[name] = pool.put_all(vars(saved[name]))
    groups = itertools.groupby(ensemble.members, lambda member: member.recipe)
    return saved | {"recipes": [_describe_members(list(members), pool) for _, members in groups]}


def _describe_members(members: list[Member], pool: Pool) -> Header:
    """Those of one recipe, which differ only in their readouts and states."""
    first, predictors = members[0], [member.predictor for member in members]
    saved: Header = {
        "recipe": vars(first.recipe),
        "log": [first.transform.log_shift, first.transform.floor],
        "profiles": [[at, pool.put(shape)] for at, shape in first.transform.profiles.items()],
        "recent": np.array([member.recent for member in members]),
    }
    if networks := [each for each in predictors if isinstance(each, NetworkPredictor)]:
        network = networks[0].readout.network
        saved |= parts.describe(network) | {
            "hyperparameters": vars(network.hyper),
            "bounds": networks[0].bounds,
            "Wout": np.array([each.readout.Wout for each in networks]),
            "reservoir": np.array([each.states for each in networks]),
            "window": np.array([each.window for each in networks]),
        }
    else:
        saved["smoothers"] = [vars(each) for each in predictors]
    return pool.put_all(saved)


def read(saved: Header, calendar: Calendar, width: int, pool: Pool) -> Ensemble:
    """`width` is the number of the covariates' columns."""
    members = [member for group in saved["recipes"] for member in _read_members(group, pool)]
    count = rules.count("The number of members", len(members))
    weights = {
        name: pool.take(saved["blend"][name], count) for name in ("prior", "usual", "recent")
    }
    errors = {name: pool.take(saved["spread"][name], None) for name in ("sizes", "quantiles")}
    require(min(weights["prior"].min(), weights["usual"].min()) > 0, "a weight is not positive")
    require(errors["sizes"].min() >= 0 and len(errors["quantiles"]) == 101, "errors are not valid")
    ensemble = records.read(
        Ensemble,
        saved,
        calendar=calendar,
        encoder=_read_encoder(saved["encoder"], width, pool),
        members=members,
        blend=records.read(Blend, saved["blend"], **weights),
        spread=records.read(Spread, saved["spread"], **errors),
    )
    require(ensemble.unit <= 1e100 and ensemble.gaps < ensemble.rows, "a count is wrong")
    is_plain = isinstance(members[0].predictor, Smoother) and not members[0].recipe.log
    require(is_plain, "its first member is not the plain smoother")
    inputs = ensemble.inputs(np.empty((0, width)), is_final=True)[0]
    for member in members:
        if isinstance(member.predictor, NetworkPredictor):
            exog, input_map = member.recipe.exog(inputs), member.predictor.readout.network.input_map
            require(
                input_map.exog_columns == (0 if exog is None else exog.shape[1]),
                "a network's inputs do not match",
            )
        require(
            max(member.transform.profiles, default=-1) < len(ensemble.seasons), "no such season"
        )
    return ensemble


def _read_encoder(saved: Header, width: int, pool: Pool) -> Encoder:
    used = pool.take(saved["used"], None).astype(int)
    scaling = pool.take(saved["scaling"], 2, len(used))
    require(set(used) <= set(range(width)) and (scaling[1] > 0).all(), "a covariate is not valid")
    recent = pool.take(saved["recent"], max(saved["lags"]), len(used))
    return records.read(Encoder, saved, used=used, scaling=scaling, recent=recent)


def _read_members(saved: Header, pool: Pool) -> list[Member]:
    predictors: list[Predictor]
    if "smoothers" in saved:
        recipe = records.read(Recipe, saved["recipe"])
        predictors = records.value(list[Smoother], "smoothers", saved["smoothers"])
    else:
        recipe = records.read(NetworkRecipe, saved["recipe"])
        predictors = list(_read_networks(saved, recipe, pool))
    places = records.value(list[tuple[Whole, list[Whole]]], "profiles", saved["profiles"])
    profiles = {at: pool.take(place, None) for at, place in places}
    log_shift, floor = records.value(tuple[NonNegative | None, NonNegative], "log", saved["log"])
    require(all(map(len, profiles.values())), "a seasonal profile is empty")
    require((log_shift is not None) == recipe.log, "a logarithm has no shift")
    transform = Transform(log_shift, floor, profiles, recipe.differences)
    recents = pool.take(saved["recent"], len(predictors), transform.memory)
    return [Member(recipe, transform, *each) for each in zip(predictors, recents, strict=True)]


def _read_networks(saved: Header, recipe: NetworkRecipe, pool: Pool) -> Iterator[NetworkPredictor]:
    arrays = {name: pool.take(saved[name]) for name in _WEIGHTS}
    arrays |= {name: arrays[name].astype(int) for name in ("W_indices", "W_indptr")}
    input_map = parts.read_input_map(arrays, recipe.lags, (0,), 0)
    reservoir = parts.read_reservoir(arrays, recipe.units, input_map)
    hyper = records.read(Hyperparameters, saved["hyperparameters"])
    network = Network(input_map, reservoir, FeatureMap(), hyper)
    network.kernel  # noqa: B018 (weights that cannot run are refused now)
    bounds = Bounds(*records.value(tuple[float, float], "bounds", saved["bounds"]))
    require(bounds.low < bounds.high and input_map.columns == 1, "a network's range is not valid")
    readouts = pool.take(saved["Wout"], None, network.features, 1)
    states = pool.take(saved["reservoir"], len(readouts), 1, recipe.units)
    windows = pool.take(saved["window"], len(readouts), 1, max(recipe.lags), 1)
    for Wout, state, window in zip(readouts, states, windows, strict=True):
        yield NetworkPredictor(network.readout(Wout), state, window, bounds)


def from_version_2(saved: Header, pool: Pool) -> Header:
    """It held smoothers as networks, each unit a smoother's last error, scaled by 1e-13."""
    groups = []
    for group in saved["recipes"]:
        group = group | {f"W_{part}": group[part] for part in ("data", "indices", "indptr")}
        if group["recipe"]["units"] == 0:
            mean, scale = pool.take(group["scaling"], 2, 1)[:, 0]
            to_error, group["smoothers"] = scale / group["hyperparameters"]["sigma_in"], []
            arrays = (pool.take(group[name]) for name in ("Wout", "reservoir", "window"))
            for Wout, state, window in zip(*arrays, strict=True):
                unit = Wout[:-1, 0].argmin()
                kept = -Wout[unit, 0] / to_error
                drift = (1 - kept) * Wout[-1, 0] + kept * mean
                since = kept * state[0, unit] * to_error + window.item() * scale
                error = since + (mean - drift) / (1 - kept)
                group["smoothers"].append({"weight": 1 - kept, "drift": drift, "error": error})
        groups.append(group)
    return saved | {"recipes": groups}
