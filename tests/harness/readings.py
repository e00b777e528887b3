"""Reads what takt-edge sends on `readings/`, after proto/takt/v1 and without Takt's code."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from harness.mqtt import Message


@dataclass(frozen=True)
class Table:
    time_ns: list[int]
    columns: dict[str, list[Any]]


@dataclass(frozen=True)
class Spectrum:
    file: str
    unreadable: str
    counts: list[float]
    live_time_s: float | None


@dataclass(frozen=True)
class Reading:
    gap: str
    tables: list[Table]
    spectra: list[Spectrum]
    original: bytes
    """Its pieces of a file."""


def readings(messages: Iterable[Message]) -> list[Reading]:
    """In order, and each once however often it was sent."""
    batches = [_fields(message.payload) for message in messages]
    numbered = {_fields(batch[4][0])[1][0]: batch[6] for batch in batches if batch[4]}
    return [_reading(b"".join(parts)) for _, parts in sorted(numbered.items())]


def series(found: Iterable[Reading], tag: str) -> list[tuple[int, Any]]:
    """The times and values of one tag."""
    tables = (table for reading in found for table in reading.tables if tag in table.columns)
    return [pair for it in tables for pair in zip(it.time_ns, it.columns[tag], strict=True)]


def _reading(payload: bytes) -> Reading:
    reading, tables = _fields(payload), []
    for samples in map(_fields, reading[1]):
        columns = {
            column[1][0].decode(): _packed("d", column[2]) or [text.decode() for text in column[3]]
            for column in map(_fields, samples[2])
        }
        tables.append(Table(_packed("q", samples[1]), columns))
    spectra = [
        Spectrum(_text(it[2]), _text(it[4]), _packed("f", it[5]), *_packed("d", it[8]) or [None])
        for it in map(_fields, reading[5])
    ]
    original = b"".join(_fields(chunk)[4][0] for chunk in reading[7])
    return Reading(_text(reading[2]), tables, spectra, original)


def _text(parts: list[bytes]) -> str:
    return b"".join(parts).decode()


def _packed(kind: str, parts: list[bytes]) -> list[Any]:
    return [value for part in parts for (value,) in struct.iter_unpack(f"<{kind}", part)]


def _fields(payload: bytes) -> defaultdict[int, list[Any]]:
    """A protobuf message's values by field number: integers for varints, otherwise bytes."""
    fields: defaultdict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(payload):
        key, at = _varint(payload, at)
        size = {1: 8, 5: 4}.get(key & 7)
        if size is None:
            size, at = _varint(payload, at)
        if key & 7 == 0:
            fields[key >> 3].append(size)
        else:
            fields[key >> 3].append(payload[at : at + size])
            at += size
    return fields


def _varint(payload: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (payload[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if payload[at - 1] < 0x80:
            return value, at
