"""Builds the parts of a CRD's schema, and applies one offline as the API server would."""

import copy
import difflib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from mpibootstrap.errors import InvalidJob
from mpibootstrap.model.spec import Json

OPEN = "x-kubernetes-preserve-unknown-fields"
INT_OR_STRING = "x-kubernetes-int-or-string"
RULES = "x-kubernetes-validations"

MAX_INT32 = 2**31 - 1
# The only pattern in use, so its message can be in words.
LABEL = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"

_TYPES: dict[str, tuple[type, str]] = {
    "object": (dict, "a mapping"),
    "array": (list, "a list"),
    "string": (str, "text"),
    "integer": (int, "a whole number"),
    "boolean": (bool, "true or false"),
}


def field(kind: str, description: str = "", /, **more: Any) -> Json:
    return {"type": kind, **({"description": description} if description else {}), **more}


def integer(description: str, minimum: int, maximum: int = MAX_INT32, **more: Any) -> Json:
    return field("integer", description, minimum=minimum, maximum=maximum, **more)


def choice(description: str, *values: str) -> Json:
    """The first value is the default."""
    return field("string", description, enum=list(values), default=values[0])


def record(description: str, properties: Json, **more: Any) -> Json:
    return field("object", description, properties=properties, **more)


def open_record(properties: Json, **more: Any) -> Json:
    """Fields that it does not name pass through."""
    return field("object", properties=properties, **{OPEN: True}, **more)


def array(items: Json, description: str = "", **more: Any) -> Json:
    return field("array", description, items=items, **more)


def conform(value: Any, schema: Json, path: str, *, strict: bool = True) -> Any:
    """A copy with defaults filled in and nulls dropped. CEL rules are the caller's to repeat.

    Raises InvalidJob. An unknown field is an error if strict, and is dropped otherwise.
    """
    if "type" not in schema:
        return _without_nulls(value)
    wanted, words = _TYPES[schema["type"]]
    if wanted is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is not wanted:
        quote = " Put it in quotes." if wanted is str and isinstance(value, int | float) else ""
        raise InvalidJob(f"{path} must be {words}, not {show(value)}.{quote}")
    _check_bounds(value, schema, path)
    if isinstance(value, list):
        return [conform(item, schema["items"], f"{path}[{i}]", strict=strict) for i, item in enumerate(value)]
    return _conform_mapping(value, schema, path, strict) if isinstance(value, dict) else value


def unknown_fields(value: Any, schema: Json, path: str) -> Iterator[str]:
    """A message for each field that conform drops when it is not strict."""
    known = schema.get("properties", {})
    for key, item in value.items() if isinstance(value, dict) and known else ():
        if key in known:
            yield from unknown_fields(item, known[key], join(path, key))
        elif item is not None and not schema.get(OPEN):
            yield _unknown(key, schema, path)


def _unknown(key: object, schema: Json, path: str) -> str:
    return f"{join(path, key)} is not a known field. {_advice(str(key), schema, path)}"


def show(value: object) -> str:
    """A value as a message quotes it: short, on one line."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = json.dumps(value, default=repr)
    return text if len(text) <= 70 else f"{text[:67]}..."


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_lower = {each.lower(): each for each in known}
    close = difflib.get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=0.6)
    return by_lower[close[0]] if close else None


def walk(schema: Json, path: str = "") -> Iterator[tuple[str, Json]]:
    """Every named field below a schema, with its dotted path."""
    for name, child in schema.get("properties", {}).items():
        yield join(path, name), child
        yield from walk(child, join(path, name))


def join(path: str, key: object) -> str:
    name = key if isinstance(key, str) and key.isprintable() and len(key) <= 70 else show(key)
    return f"{path}.{name}" if path else name


def _check_bounds(value: Any, schema: Json, path: str) -> None:
    if "enum" in schema and value not in schema["enum"]:
        raise InvalidJob(f"{path} must be one of {', '.join(schema['enum'])}, not {show(value)}.")
    if "minimum" in schema and not schema["minimum"] <= value <= schema["maximum"]:
        least, most = schema["minimum"], schema["maximum"]
        allowed = least if least == most else f"from {least} to {most}"
        raise InvalidJob(f"{path} must be {allowed}, not {show(value)}.")
    if "pattern" in schema and not re.fullmatch(LABEL, value):
        raise InvalidJob(
            f"{path} must be lower-case letters and digits, with hyphens between, not {show(value)}."
        )
    if schema.get("minItems", schema.get("minLength")) and not value:
        raise InvalidJob(f"{path} must not be empty.")
    for key, unit in (("maxItems", "items"), ("maxLength", "characters")):
        if key in schema and len(value) > schema[key]:
            raise InvalidJob(f"{path} has {len(value)} {unit}. The limit is {schema[key]}.")


def _conform_mapping(value: Json, schema: Json, path: str, strict: bool) -> Json:
    known: Json = schema.get("properties", {})
    others = schema.get("additionalProperties", {} if schema.get(OPEN) else None)
    result: Json = {}
    for key, item in value.items():
        child = known.get(key, others)
        if child is None and strict:
            raise InvalidJob(_unknown(key, schema, path))
        if child is not None and item is not None:
            result[key] = conform(item, child, join(path, key), strict=strict)
    for key, child in known.items():
        if key not in result and "default" in child:
            result[key] = conform(copy.copy(child["default"]), child, join(path, key))
    for key in schema.get("required", ()):
        if key not in result:
            close = nearest(key, (str(each) for each in result if each not in known))
            raise InvalidJob(
                f"{join(path, key)} is required." + (f" Is {show(close)} meant?" if close else "")
            )
    return result


def _advice(key: str, schema: Json, path: str) -> str:
    deeper = [place for place, _ in walk(schema, path) if place.endswith(f".{key}")]
    if deeper:
        return f"Did you mean {min(deeper, key=len)}?"
    close = nearest(key, schema["properties"])
    return f"Did you mean {close}?" if close else f"The fields here are {', '.join(schema['properties'])}."


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
