"""What the name of a column suggests. Its values must bear that out."""

import re

_PART_WORDS = {
    "year": "year yr jahr año ano année annee anno jaar",
    "quarter": "quarter qtr quartal trimestre kwartaal",
    "month": "month mo mon mth monat mes mês mois mese maand",
    "week": "week wk woche kw kalenderwoche semana semaine settimana weekofyear",
    "day": "day dy tag día dia jour giorno dag",
    "day of year": "doy dayofyear",
    "weekday": "weekday dow dayofweek wochentag",
    "hour": "hour hr stunde hora heure ora uur",
    "minute": "minute min minuto",
    "second": "second sekunde",
    "date": "date datum fecha",
    "time": "time zeit uhrzeit",
}
_PARTS = {word: part for part, words in _PART_WORDS.items() for word in words.split()}
_PHRASES = {
    "day year": "day of year",
    "day week": "weekday",
    "day month": "day",
    "week year": "week",
    "month year": "month",
    "hour day": "hour",
}
_QUALIFIERS = {"iso", "fiscal", "calendar", "of", "no", "nr", "num", "number", "name", "ending"}
_STAMPS = {"datetime", "timestamp", "ds", "ts", "epoch", "unix"}
_COUNTERS = {"t", "step", "period", "index"}
_ROW_NUMBERS = {"no", "nr", "row", "#"}
_SERIES_IDS = {"id", "series", "series_id", "unique_id", "item_id"}
_OWNERS = {"id", "shop", "store", "branch", "site", "station", "location", "region", "country"}
_OWNERS |= {"item", "sku", "product", "customer", "account", "sensor", "device", "machine"}
_OWNERS |= {"outlet", "dept", "department", "warehouse", "plant", "company", "meter", "filiale"}
_REMARKS = {"status", "type", "kind", "source", "file", "note", "comment", "version"}
_REMARKS |= {"flag", "quality", "scenario", "run", "batch", "export"}


def plain(name: object) -> str:
    return str(name).strip().casefold()


def _words(name: object) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", str(name))
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def time_part(name: object) -> str | None:
    """The one part of a time that the name stands for, such as "week" for ISO_Week or KW."""
    words = _words(name)
    phrase = " ".join(word for word in words if word not in _QUALIFIERS)
    return (_PHRASES if "of" in words else _PARTS).get(phrase)


def time_words(name: object) -> set[str]:
    """The words that speak of time, in English. "Holiday" and "monthly" have none."""
    found = {"date" if word == "datetime" else _PARTS.get(word, word) for word in _words(name)}
    return found & {*_PART_WORDS, *_STAMPS}


def other_words(name: object) -> list[str]:
    return [word for word in _words(name) if word not in _PARTS]


def is_counter(name: object) -> bool:
    return plain(name) in _COUNTERS


def is_time(name: object) -> bool:
    """Whether the whole name is one for a time, a part of it, or a count of steps."""
    return time_part(name) is not None or plain(name) in _STAMPS or is_counter(name)


def is_row_number(name: object) -> bool:
    return plain(name).rstrip(".") in _ROW_NUMBERS


def is_series_id(name: object) -> bool:
    return plain(name) in _SERIES_IDS


def is_remark(name: object) -> bool:
    """Whether it says something about the row or the file, and not whose values these are."""
    return bool(_REMARKS & set(_words(name)) or time_words(name))


def is_owner(name: object) -> bool:
    """Whether it says whose values these are: shop, Sensor No, meter_id, but not store_sales."""
    words = [word for word in _words(name) if word not in {*_QUALIFIERS, "code"}]
    return is_series_id(name) or words[-1:] == ["id"] or (len(words) == 1 and words[0] in _OWNERS)
