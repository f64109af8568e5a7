"""Export a compact model as C source: one const table, and code that reads it.

The table is the model's file without its strings, and with fixed-width fields in each
tree, so that prediction can follow a path without decoding the rest. That makes it less
than 50% larger.
"""

import json
import math
import re
import textwrap
from importlib.resources import files
from string import Template
from typing import Any

from skdiversity.tree._export.common import (
    check_float32_scores,
    describe_columns,
    needs_double_output,
    spell_labels,
)
from skdiversity.tree._format.bits import BitWriter
from skdiversity.tree._format.conditions import write_sets, write_thresholds
from skdiversity.tree._format.file import level_order, write_exactly, write_tree_header
from skdiversity.tree._model.columns import CATEGORY
from skdiversity.tree._model.trees import Contents

_KEYWORDS = re.compile(
    "auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|"
    "goto|if|inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|"
    "switch|typedef|union|unsigned|void|volatile|while|_Bool|_Complex|_Imaginary"
)
_NEEDS_DOUBLE = """
#if DBL_MANT_DIG < 53
#error "{}, and double has 32 bits here. {} and fit again."
#endif
"""


def to_c(contents: Contents, name: str) -> str:
    """Return the source of a model, in which every symbol starts with ``name``."""
    is_word = isinstance(name, str) and name.isascii() and name.isidentifier()
    if not is_word or _KEYWORDS.fullmatch(name):
        raise ValueError(
            f"name must be a C identifier, such as 'model'; got {name!r}. Use only "
            "ASCII letters, digits and underscores, do not start with a digit, and "
            "avoid C keywords."
        )
    check_float32_scores(contents)
    row_type, out_type, check = "float", "float", ""
    if double := contents.double_columns():
        row_type = "double"
        cause = f"Float is too coarse for row[{double[0]}]"
        check += _NEEDS_DOUBLE.format(cause, "Subtract a constant from that column")
    if needs_double_output(contents):
        out_type = "double"
        cause = "Float is too coarse for the predictions"
        check += _NEEDS_DOUBLE.format(cause, "Subtract a constant from the target")
    n_conditions, n_scores = len(contents.conditions), len(contents.bias)
    condition_bits = max(n_conditions - 1, 0).bit_length()
    output_bits = (n_scores - 1).bit_length()
    # The code reads four bytes at a time.
    data = _pack(contents, condition_bits, output_bits) + bytes(4)
    low, high = map(_literal, contents.bounds or (-math.inf, math.inf))
    functions = _functions(contents, name, row_type, out_type)
    template = files(__package__).joinpath("template.c").read_text("ascii")
    return Template(template).substitute(
        name=name,
        usage="\n".join(f" * {line}".rstrip() for line in _usage(contents, functions)),
        check=check,
        row_type=row_type,
        out_type=out_type,
        value="exp(scores[k])" if contents.log_link else "scores[k]",
        n_scores=n_scores,
        n_classes=0 if contents.classes is None else len(contents.classes),
        condition_bits=condition_bits,
        output_bits=output_bits,
        answer_bytes=n_conditions // 8 + 1,
        data=",\n".join(
            "    " + ",".join(map(str, data[i : i + 20]))
            for i in range(0, len(data), 20)
        ),
        low=low,
        high=high,
        cutoff=_literal(contents.cutoff),
        functions="".join(
            f"\n{head};\n{head}\n{{\n{textwrap.indent(body, '    ')}\n}}\n"
            for head, body in functions.items()
        ),
    )


def _literal(value: float) -> str:
    """Return a C and C++ literal. The file format's largest bound means infinity."""
    if abs(value) >= 2.0**1023:
        return "-" * (value < 0) + "(double)INFINITY"
    return repr(float(value))


def _functions(
    contents: Contents, name: str, row_type: str, out_type: str
) -> dict[str, str]:
    """Return the signature and the body of each public function.

    The name depends on the types, so that a caller that expects floats fails to link.
    """
    suffix = "_double" * (row_type == "double") + "_precise" * (out_type == "double")
    row, call = f"const {row_type} *row", f"{name}_run(row, out);"
    functions = {f"void {name}_predict{suffix}({row}, {out_type} *out)": call}
    if contents.classes is not None:
        head = f"int {name}_classify{suffix}({row})"
        functions[head] = f"float out[{name}_n_classes];\nreturn {call}"
    return functions


def _usage(contents: Contents, functions: dict[str, str]) -> list[str]:
    """Return the lines that say how to call the model."""
    lines = [*(f"{head};" for head in functions), ""]
    if double := contents.double_columns():
        lines += [
            "The row is of doubles, as float is too coarse for",
            *(f"  row[{j}]" for j in double),
            "",
        ]
    if contents.columns.absent_is_missing:
        lines += ["An entry that a sparse matrix does not store is NAN, and not 0.", ""]
    lines += [
        f"`row` has the {contents.columns.n_features} columns that the model was "
        "fitted on, in that order.",
        "A missing value is NAN. A category is its code below, or -1 if it has none.",
        "Texts are quoted as in JSON. Only these columns are read:",
    ]
    for column in describe_columns(contents):
        name = "" if column["name"] is None else f" {_quote(column['name'])}"
        lines.append(f"  row[{column['position']}]{name}: {column['coding']}")
        for code, category in enumerate(column.get("categories", ())):
            lines.append(f"      {code} = {_quote(category)}")
    if contents.classes is None:
        return [*lines, "", f"`out` gets the predicted values: {len(contents.bias)}."]
    lines += ["", "`out` gets the probabilities; classify returns the predicted index:"]
    labels = spell_labels(contents.classes)
    return lines + [f"  out[{k}]: {_quote(label)}" for k, label in enumerate(labels)]


def _quote(value: Any) -> str:
    """Return ASCII JSON that can neither end nor start a comment, nor be a trigraph."""
    return re.sub(
        r"\*(?=/)|(?<=/)\*|\?(?=\?)",
        lambda found: f"\\u{ord(found[0]):04x}",
        json.dumps(value),
    )


def _pack(contents: Contents, condition_bits: int, output_bits: int) -> bytes:
    out, last = BitWriter(), -1
    out.count(len(contents.columns.read))
    for j, conditions in contents.by_column().items():
        column = contents.columns.read[j]
        out.count(j - last - 1)
        out.count(len(conditions) - 1)
        if out.flag(column.kind == CATEGORY):
            out.count(len(column.categories))
            write_sets(out, conditions, len(column.categories))
        else:
            write_thresholds(out, conditions)
        last = j
    write_exactly(out, contents.bias)

    places = {condition: i for i, condition in enumerate(contents.conditions)}
    header = (0, 0, 0)
    out.count(len(contents.trees))
    for tree in contents.trees:
        header = write_tree_header(out, tree, header, len(contents.bias))
        nodes, (_, width, n_entries) = level_order(tree), header
        out.count(len(tree.parents) - 1)
        for node in nodes[1:]:
            out.flag(node >= 0)
        for node in nodes:
            if node >= 0:
                out.bits(places[tree.conditions[node]], condition_bits)
        leaves = [~node for node in nodes if node < 0]
        for value, output in zip(
            tree.values[leaves].ravel().tolist(),
            tree.leaf_outputs()[leaves].ravel().tolist(),
            strict=True,
        ):
            out.bits(value + (1 << (width - 1)), width)
            if n_entries:
                out.bits(output, output_bits)
    return out.to_bytes()
