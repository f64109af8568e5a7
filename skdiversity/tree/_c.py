"""A compact model as C source: its bits in one const table, and code that reads them.

The table is the file without its texts, and with fields of one width in each tree, so
that a row finds its path without reading the rest. That adds less than half.
"""

import json
import re
import textwrap
import warnings
from importlib.resources import files
from string import Template
from typing import Any

from skdiversity.tree._bits import BitWriter
from skdiversity.tree._columns import CATEGORY
from skdiversity.tree._conditions import write_sets, write_thresholds
from skdiversity.tree._export import (
    check_float32_scores,
    describe_columns,
    spell_labels,
)
from skdiversity.tree._file import level_order, write_exactly, write_tree_header
from skdiversity.tree._trees import Contents

_KEYWORDS = re.compile(
    "auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|"
    "goto|if|inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|"
    "switch|typedef|union|unsigned|void|volatile|while|_Bool|_Complex|_Imaginary"
)


def to_c(contents: Contents, name: str) -> str:
    """Return the source of a model, in which every symbol starts with ``name``."""
    is_word = isinstance(name, str) and name.isascii() and name.isidentifier()
    if not is_word or _KEYWORDS.fullmatch(name):
        raise ValueError(
            f"name must be a C identifier, such as 'model'; got {name!r}. Use ASCII "
            "letters, digits and underscores, no digit first, and no keyword."
        )
    check_float32_scores(contents)
    if double := contents.double_columns():
        warnings.warn(
            f"This model splits {contents.columns.describe(double[0])} between values "
            f"that float cannot tell apart. Call {name}_predict_double, not "
            f"{name}_predict.",
            UserWarning,
            stacklevel=3,
        )
    n_conditions, n_scores = len(contents.conditions), len(contents.bias)
    condition_bits = max(n_conditions - 1, 0).bit_length()
    output_bits = (n_scores - 1).bit_length()
    # The code reads four bytes at a time.
    data = _pack(contents, condition_bits, output_bits) + bytes(4)
    low, high = (
        map(float.hex, contents.bounds)
        if contents.bounds
        else ("-HUGE_VAL", "HUGE_VAL")
    )
    functions = _functions(contents, name, bool(double))
    template = files(__package__).joinpath("_template.c").read_text("ascii")
    source = Template(template).substitute(
        name=name,
        usage="\n".join(f" * {line}".rstrip() for line in _usage(contents, functions)),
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
        cutoff=contents.cutoff.hex(),
    )
    return source + "".join(
        f"\n{head};\n{head}\n{{\n{textwrap.indent(body, '    ')}\n}}\n"
        for head, body in functions.items()
    )


def _functions(contents: Contents, name: str, double: bool) -> dict[str, str]:
    """Return the head and the body of each public function."""
    variants = [("", "float", "row, 0"), ("_double", "double", "0, row")]
    functions = {}
    for suffix, kind, rows in variants[: 1 + double]:
        call = f"{name}_run({rows}, out);"
        functions[f"void {name}_predict{suffix}(const {kind} *row, float *out)"] = call
        if contents.classes is not None:
            head = f"int {name}_classify{suffix}(const {kind} *row)"
            functions[head] = f"float out[{name}_n_classes];\nreturn {call}"
    return functions


def _usage(contents: Contents, functions: dict[str, str]) -> list[str]:
    """Return the lines that say how to call the model."""
    lines = [*(f"{head};" for head in functions), ""]
    if double := contents.double_columns():
        lines += [
            "Call the functions that take doubles. Float is too coarse for",
            *(f"  row[{j}]" for j in double),
            "",
        ]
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
