"""Small text graphs that give each TensorFlow op each of many kinds of input."""

import re
from collections.abc import Iterator
from pathlib import Path

# An op gets those that its file mentions.
ATTRIBUTES = {
    "i: 0": "axis batch_dims begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask",
    "i: 2": "block_size num_split num_bits",
    "i: 4": "num",
    "b: false": "exclusive reverse keep_dims align_corners half_pixel_centers narrow_range",
    "s: 'SAME'": "padding",
    "s: 'REFLECT'": "mode",
    "s: 'NHWC'": "data_format",
    "s: 'ab,bc->ac'": "equation",
    "type: DT_FLOAT": "dtype element_dtype DstT",
    "type: DT_INT32": "type",
    "list {i: [1, 2, 2, 1]}": "ksize strides",
    "list {i: [1, 1, 1, 1]}": "dilations",
}

INPUTS = """
    vec; mat; img; open; dims; mat mat; img img; img vec; mat vec; open open; dims dims; mat one;
    mat dims; mat zeros; img dims; img four; one mat; mat pads; ids vec; dims real; dims one;
    open one; open ids; mat ids; img taps; mat one one; mat zeros dims; mat dims one; mat ids one;
    mat real real; flags mat mat; one one one; pads vec dims; mat pads vec; mat ids mat;
    img dims pads; img four img; four taps img; img img img; four img; mat zeros dims dims;
    ids one real real; img vec vec vec vec; var; var mat; var ids mat; var real mat;
    var var real mat real; var var var real real real real real real mat; list; list dims;
    list one dims; list one vec; yes; pads vec; ids ids mat mat; mat mat one;
    blank dims; blank one dims; blank one vec
"""


def node(name: str, op: str, inputs: str = "", **attributes: str) -> str:
    fields = [f"input: '{each}'" for each in inputs.split()]
    fields += [f"attr {{key: '{key}' value {{{value}}}}}" for key, value in attributes.items()]
    return f"node {{name: '{name}' op: '{op}' {' '.join(fields)}}}\n"


def dims(*sizes: int) -> str:
    return " ".join(f"dim {{size: {size}}}" for size in sizes)


def fed(name: str, dtype: str, *sizes: int) -> str:
    return node(name, "Placeholder", dtype=f"type: DT_{dtype}", shape=f"shape {{{dims(*sizes)}}}")


def known(name: str, dtype: str, values: str, *sizes: int) -> str:
    tensor = f"tensor {{dtype: DT_{dtype} tensor_shape {{{dims(*sizes)}}} {values}}}"
    return node(name, "Const", value=tensor)


SOURCES = {
    "vec": fed("vec", "FLOAT", 4),
    "mat": fed("mat", "FLOAT", 4, 4),
    "img": fed("img", "FLOAT", 4, 4, 4, 4),
    "taps": fed("taps", "FLOAT", 3, 3, 4, 4),
    "flags": fed("flags", "BOOL", 4, 4),
    "real": known("real", "FLOAT", "float_val: 3"),
    "yes": known("yes", "BOOL", "bool_val: true"),
    "one": known("one", "INT32", "int_val: 1"),
    "ids": known("ids", "INT32", "int_val: [2, 0, 3, 1]", 4),
    "dims": known("dims", "INT32", "int_val: [2, 2]", 2),
    "zeros": known("zeros", "INT32", "int_val: [0, 1]", 2),
    "four": known("four", "INT32", "int_val: [4, 4, 4, 4]", 4),
    "pads": known("pads", "INT32", "int_val: [1, 1, 0, 0]", 2, 2),
    "open": fed("o", "FLOAT", 4) + node("open", "Unique", "o"),
    "list": fed("l", "FLOAT", 4, 4) + node("list", "TensorListFromTensor", "l"),
    "blank": known("n", "INT32", "int_val: 3") + node("blank", "TensorListReserve", "n n"),
    "var": fed("v", "FLOAT", 4, 4)
    + node("handle", "VarHandleOp")
    + node("set", "AssignVariableOp", "handle v")
    + node("var", "Identity", "handle ^set"),
}


def graphs() -> Iterator[bytes]:
    """Each starts with a line that fetches the op."""
    for path in sorted(Path("src/formats/tensorflow").glob("lower_*.c")):
        code = path.read_text()
        attributes = {
            key: value
            for value, keys in ATTRIBUTES.items()
            for key in keys.split()
            if f'"{key}"' in code
        }
        for op in re.findall(r'\{"([A-Z]\w+)", ', code):
            for inputs in INPUTS.split(";"):
                sources = "".join(SOURCES[name] for name in sorted(set(inputs.split())))
                yield f"y\n{sources}{node('y', op, inputs, **attributes)}".encode()
