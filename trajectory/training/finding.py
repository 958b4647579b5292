"""Which model, symbol and indicators a command means: what it was given, and else what the folder records."""

import dataclasses
import os
from contextlib import suppress
from typing import Any

from neuronet.errors import InputError

from ..market.indicators import IndicatorSettings
from ..market.symbols import Symbol, resolve_symbol
from ..models import MODEL_NAMES, Model
from .folder import RECORD, RunFolder
from .record import Record, read_record


def find_model(folder: RunFolder, model: Model | None) -> tuple[Model, Record | None]:
    """The model meant, and the folder's record if it is that model's."""
    record = folder.read(lambda: read_record(folder))
    if model is None:
        if record is None:
            raise no_model(folder, [str(folder.path / RECORD)], "MODEL")
        return record.described(), record
    if record is None or record.described().name != model.name:
        return model, None
    if difference := record.difference(model):
        raise InputError(f"{folder.path} holds another model than the one described: {difference}")
    return model, record


def no_model(folder: RunFolder, tried: list[str], name: str) -> InputError:
    bare = sorted(path.name.removesuffix("Enc.nnw") for path in folder.path.glob("*Enc.nnw"))
    known = name if name in MODEL_NAMES else "MODEL"
    return InputError(
        f"there is no model in {folder.path}: tried {', '.join(tried)}. "
        f"`neuronet study {known} --data FILE --out {folder.path}` makes one"
        + (f". It has the files of {', '.join(bare)}: say which model they are with --model" if bare else "")
    )


def find_market(
    folder: str | os.PathLike[str],
    model: Model | None,
    data: str | os.PathLike[str],
    name: str | None,
    overrides: dict[str, Any],
    indicators: dict[str, Any],
) -> tuple[Symbol, IndicatorSettings | None]:
    """`name`, `overrides` (fields of Symbol) and `indicators` hold only what the user gave."""
    record = find_model(RunFolder(folder), model)[1]
    base = record.indicators if record else IndicatorSettings()
    chosen = dataclasses.replace(base, **indicators) if indicators else None
    if record is None or name not in (None, record.symbol.name):
        return resolve_symbol(name, data, **overrides), chosen
    in_file_name = record.symbol
    with suppress(InputError):
        in_file_name = resolve_symbol(path=data)
    if name is None and not is_same_market(record.symbol, in_file_name):
        raise InputError(
            f"the model in {folder} is of {record.symbol.name}, but {data} seems to hold {in_file_name.name}; "
            "give --symbol if that is meant"
        )
    kept = dataclasses.asdict(record.symbol)
    # Each of these follows from an option that the user may have given.
    for field, option in (("name", None), ("point", "digits"), ("digits", "point"), ("fixed_spread", "spread")):
        if option is None or option in overrides:
            del kept[field]
    return resolve_symbol(record.symbol.name, **kept | overrides), chosen


def is_same_market(one: Symbol, other: Symbol) -> bool:
    """True for a broker's own name of a symbol too, such as EURUSD.m."""
    if one.base_currency and other.base_currency:
        return (one.base_currency, one.profit_currency) == (other.base_currency, other.profit_currency)
    return one.name == other.name
