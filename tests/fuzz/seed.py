"""Writes each fuzz target's first inputs and its dictionary. Usage: seed.py FOLDER SHARDMILL"""

import json
import re
import struct
import subprocess
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import rare_ops
import tensorflow_seeds

SHARED = Path("../shared")
ROOTS = [Path("tests"), Path("configs"), SHARED / "cases", SHARED / "bytecode"]
LARGEST = 16000
LITERAL = re.compile(r'"((?:[^"\\\n]|\\.)*)"')

# Without its declared shapes, a program stays consistent when an attribute changes.
INFERRED_SHAPE = re.compile(
    rb"= \w+\[[\d,]*\]\S* "
    rb"(?!parameter|constant|iota|broadcast|reshape|convert|bitcast|custom-call|rng|all-gather)"
)

NUMBERS = [-1, 0, 1, 17, 65536, 2**20, 2**31 - 1, 2**31, 2**32, 2**53, 2**62, 2**63 - 1, -(2**63)]

# The code whose strings are a target's keywords.
SOURCES = {
    "hlo_text": ["src/formats/hlo/*.c", "src/formats/*.c", "src/ir/ops.h", "sharding/**/*.c"],
    "hlo_proto": ["src/formats/hlo/import*.c", "src/formats/*.c", "src/ir/ops.h"],
    "stablehlo": ["src/formats/stablehlo/*.c", "src/formats/*.c", "sharding/**/*.c"],
    "bytecode": ["src/formats/bytecode/op_properties.c"],
    "tensorflow": ["src/formats/tensorflow/*.c"],
    "checkpoint": [],
    "sharding": ["sharding/**/*.c"],
    "json": ["partition/prepare/spec.c", "partition/cost/machine.c", "src/report/plan/diff.c"],
    "tensors": ["src/formats/tensor/*.c"],
}


def files(*patterns: str) -> list[Path]:
    return sorted(path for root in ROOTS for each in patterns for path in root.rglob(each))


def contents(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for path in files(*patterns) if path.stat().st_size <= LARGEST]


def strings_in_tests(pattern: str) -> Iterator[bytes]:
    for path in Path("tests/unit").rglob(pattern):
        joined = re.sub(r'(?<!\\)"\s*\n\s*"', "", path.read_text())
        for text in LITERAL.findall(joined):
            yield text.encode().decode("unicode_escape").encode()


def hlo_text() -> Iterator[bytes]:
    yield from rare_ops.hlo()
    for text in (path.read_bytes() for path in files("*.hlo")):
        yield text
        bare = re.sub(rb", metadata=\{[^}]*\}|(?s:\nFileNames.*?\n\n\n)", b"", text)
        yield bare
        yield INFERRED_SHAPE.sub(b"= ", bare)
    for text in strings_in_tests("test_*.c"):
        if b"parameter(" in text:
            yield text if b"ENTRY" in text else b"HloModule m\nENTRY e {\n" + text + b"\n}"


def stablehlo() -> Iterator[bytes]:
    yield from rare_ops.stablehlo()
    for path in files("*.mlir"):
        yield path.read_bytes()
        yield re.sub(rb"(?m)^#loc.*\n| loc\(#loc\d*\)", b"", path.read_bytes())
    yield from (text for text in strings_in_tests("test_stablehlo.c") if b"func" in text)


def tensorflow() -> Iterator[bytes]:
    yield from tensorflow_seeds.graphs()
    yield (
        b"x[4,5]\n"
        + Path("tests/programs/tf_saved_model/program.model/saved_model.pb").read_bytes()
    )
    for path in files("graph.pb", "*.pbtxt", "saved_model.pb"):
        case, options = path.with_name("case.json"), path.with_name("options.txt")
        words = json.loads(case.read_text()).get("args", []) if case.exists() else []
        words += options.read_text().split() if options.exists() else []
        fetches = [word for flag, word in zip(words, words[1:], strict=False) if flag == "--fetch"]
        yield " ".join(fetches).encode() + b"\n" + path.read_bytes()


def checkpoint() -> Iterator[bytes]:
    def varint(number: int) -> bytes:
        rest = number >> 7
        return bytes([number & 127 | 128]) + varint(rest) if rest else bytes([number])

    def block(entries: dict[bytes, bytes]) -> bytes:
        rows = [b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in entries.items()]
        return b"".join(rows) + struct.pack("<II", 0, 1)

    for dtype, size in [(1, 24), (2, 48), (10, 6), (14, 12)]:
        shape = b"\x12\x08\x12\x02\x08\x02\x12\x02\x08\x03"
        entry = bytes([8, dtype]) + shape + bytes([0x20, 8, 0x28, size]) + b"\x35\0\0\0\0"
        data, meta = block({b"": b"\x08\x01", b"a": entry, b"b": entry}), block({})
        index = block({b"c": b"\0" + varint(len(data))})
        places = [len(data) + 5, len(meta), len(data) + len(meta) + 10, len(index)]
        footer = b"".join(map(varint, places)).ljust(40, b"\0") + bytes.fromhex("57fb808b247547db")
        yield b"a b\n" + b"".join(each + b"\0CRC!" for each in (data, meta, index)) + footer
    yield from (b"kernel\n" + index for index in contents("*.index"))


def sharding() -> Iterator[bytes]:
    for path in (SHARED / "opsharding").glob("*.json"):
        for vector in json.loads(path.read_text()):
            texts = [vector[key].encode() for key in ("text", "textproto", "json") if key in vector]
            raw = bytes.fromhex(vector.get("proto_hex", ""))
            texts += [raw, b"hex:" + raw.hex().encode(), b"".join(b"\\%02X" % b for b in raw)]
            yield from (f"{vector.get('shape', [])}\n".encode() + text for text in texts)
    yield from (b"[8,6]\n" + text for text in strings_in_tests("test_annotation.c"))
    yield b'[8,6]\n<mesh<["x"=4, "y"=2]>, [{"x":(1)2, ?}p1, {}], unreduced={"y"}>'


def json_files(shardmill: str) -> Iterator[bytes]:
    yield from (b"machine\n" + path.read_bytes() for path in Path("configs/machines").iterdir())
    yield from (b"spec\n" + text for text in strings_in_tests("test_spec.c") if b"{" in text)
    yield (
        b'spec\n{"mesh": {"a": 2, "b": 2}, "inputs": {"x": ["a", ["b", "?"]], "par*": null},'
        b'"outputs": {"0": "{replicated}"}, "ops": {"dot": [null, "a"]}, "host": ["layer/*"]}'
    )
    command = [shardmill, "plan", "tests/cli/gather.hlo", "--json", "-"]
    plan = json.dumps(json.loads(subprocess.check_output(command))).encode()
    yield b"plan\n" + plan + b"\f" + plan.replace(b"256", b"512")


def tensors() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in Path("tests/data/tensors").glob("*.np[yz]"))
    for descr, order, shape, size in [("<f4", False, (2, 3), 24), (">i2", True, (3, 1, 2), 12)]:
        fields = {"descr": descr, "fortran_order": order, "shape": shape}
        yield b"\x93NUMPY\1\0()" + f"{fields}\n".encode() + bytes(size)
    entries = {
        "x": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
        "y": {"dtype": "BF16", "shape": [], "data_offsets": [24, 26]},
    }
    notes = {"shardmill.checkpoint": "1", "header_crc32": "CHECKSUM", "step": "2"}
    notes |= {"crc32:x": f"{zlib.crc32(bytes(24)):08x}", "crc32:y": f"{zlib.crc32(bytes(2)):08x}"}
    for header in (entries, {"__metadata__": notes, **entries}):
        yield f"(LENGTH){json.dumps(header, separators=(',', ':'))}\n".encode() + bytes(26)
    yield b'{"metadata": {"total_size": 2}, "weight_map": {"x": "part"}}'


def dictionary(target: str) -> str:
    words = {str(number) for number in NUMBERS} | {"CRC!", r"\xff\xff\xff\xff\x07"}
    for pattern in SOURCES[target]:
        for path in Path().glob(pattern):
            strings = LITERAL.findall(path.read_text())
            words |= {text for text in strings if re.fullmatch(r"[^ %\\/]{2,60}", text)}
    return "".join(f'"{word}"\n' for word in sorted(words))


def main(folder: Path, shardmill: str) -> None:
    seeds = {
        "hlo_text": hlo_text(),
        "hlo_proto": iter(contents("*.hlo.pb")),
        "stablehlo": stablehlo(),
        "bytecode": iter(contents("*.mlirbc", "*.jaxexport")),
        "tensorflow": tensorflow(),
        "checkpoint": checkpoint(),
        "sharding": sharding(),
        "json": json_files(shardmill),
        "tensors": tensors(),
    }
    for target, inputs in seeds.items():
        corpus = folder / target / "corpus"
        corpus.mkdir(parents=True, exist_ok=True)
        corpus.with_name("dictionary").write_text(dictionary(target))
        for number, content in enumerate(sorted({x for x in inputs if len(x) <= LARGEST})):
            (corpus / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
