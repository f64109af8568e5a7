"""A compact model as an ONNX graph: one TreeEnsembleRegressor, then the link."""

import json
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from skdiversity._core.memory import check_fits
from skdiversity.tree._export.common import (
    check_float32_scores,
    describe_columns,
    needs_double_output,
    spell_labels,
)
from skdiversity.tree._model.columns import CATEGORY
from skdiversity.tree._model.trees import Condition, Contents

# The oldest versions that have thresholds in float64, to suit the most runtimes.
_OPSETS, _IR_VERSION = {"": 16, "ai.onnx.ml": 3}, 8
_NODE_FIELDS = (
    "nodes_treeids",
    "nodes_nodeids",
    "nodes_modes",
    "nodes_featureids",
    "nodes_values",
    "nodes_missing_value_tracks_true",
    "nodes_truenodeids",
    "nodes_falsenodeids",
)
_TARGET_FIELDS = ("target_treeids", "target_nodeids", "target_ids", "target_weights")
_LEAF = ("LEAF", 0, 0.0, 0, 0, 0)


class _Graph:
    """The operators and constants so far."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str, output: str = "", **options: Any) -> str:
        """Append an operator and return the name of its output."""
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **options))
        return output

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        """Append a constant and return its name."""
        name = f"constant_{len(self.constants)}"
        with np.errstate(over="ignore"):
            self.constants.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name


def to_onnx(contents: Contents) -> ModelProto:
    """Return the graph of a model, with the coding of its columns as metadata."""
    check_float32_scores(contents)
    dtype = np.dtype(np.float64 if contents.double_columns() else np.float32)
    graph, metadata = _Graph(), {"columns": describe_columns(contents)}
    sums = _add_trees(graph, contents, dtype)
    precision = np.float64 if needs_double_output(contents) else np.float32
    if precision is np.float64:
        sums = graph.add("Cast", sums, to=TensorProto.DOUBLE)
    # ONNX Runtime leaves out the operator's own base value where no leaf adds to it.
    scores = graph.add("Add", sums, graph.constant(contents.bias, precision))
    if contents.classes is None:
        if contents.log_link:
            scores = graph.add("Exp", scores)
        bounds = (graph.constant(bound, precision) for bound in contents.bounds or ())
        operator = "Clip" if contents.bounds else "Identity"
        graph.add(operator, scores, *bounds, output="variable")
        outputs = [_value("variable", precision, len(contents.bias))]
    else:
        metadata["classes"] = spell_labels(contents.classes)
        labels, margins = _label_array(metadata["classes"]), scores
        if len(labels) == 2:
            scores = graph.add("Mul", scores, graph.constant([0, 1]))
            margins = graph.add("Sub", scores, graph.constant([0, contents.cutoff]))
        graph.add("Softmax", scores, axis=1, output="probabilities")
        best = graph.add("ArgMax", margins, axis=1, keepdims=0)
        graph.add("Gather", graph.constant(labels, None), best, output="label")
        outputs = [
            _value("label", labels.dtype),
            _value("probabilities", np.float32, len(labels)),
        ]
    inputs = [_value("X", dtype, contents.columns.n_features)]
    model = helper.make_model(
        helper.make_graph(
            graph.nodes, "CompactModel", inputs, outputs, graph.constants
        ),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="skdiversity",
        doc_string="In X a missing value is NaN, and a category is its index in the "
        "metadata 'columns', or -1 if it is not listed there."
        + " An entry that a sparse matrix does not store is missing, and not 0."
        * contents.columns.absent_is_missing,
    )
    helper.set_model_props(model, {k: json.dumps(v) for k, v in metadata.items()})
    return model


def _value(name: str, dtype: Any, *shape: int) -> Any:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, ["rows", *shape])


def _label_array(labels: list[Any]) -> np.ndarray:
    if isinstance(labels[0], str):
        return np.array([s.encode(errors="backslashreplace") for s in labels], object)
    if isinstance(labels[0], int) and max(labels) >= 2**63:
        return np.array(labels, np.uint64)
    return np.array(labels)


def _add_sets(
    graph: _Graph, contents: Contents, dtype: np.dtype
) -> tuple[str, dict[Condition, Condition]]:
    """Append to X a column of 0 and 1 for each set of categories.

    Return the wider table, and the condition on it that stands for each set. The tree
    operator itself has no sets.
    """
    parts: list[str] = []
    replaced: dict[Condition, Condition] = {}
    for j, sets in contents.by_column().items():
        if (column := contents.columns.read[j]).kind != CATEGORY:
            continue
        # After the categories come rows for codes too high, missing, and too low.
        size = len(column.categories)
        shape = (size + 3, len(sets))
        check_fits(shape, 4, "The table of category sets", "Export to C instead.")
        table = np.zeros(shape, np.uint8)
        for k, condition in enumerate(sets):
            table[list(condition.categories), k] = 1
            table[size + 1, k] = condition.missing_right
            replaced[condition] = Condition(
                contents.columns.n_features + len(replaced), 0.5
            )
        low, high, missing = (graph.constant(v, dtype) for v in (-1, size, size + 1))
        x = graph.add("Gather", "X", graph.constant(j, np.int64), axis=1)
        x = graph.add(
            "Where", graph.add("IsNaN", x), missing, graph.add("Clip", x, low, high)
        )
        rows = graph.add("Cast", x, to=TensorProto.INT64)
        found = graph.add("Gather", graph.constant(table, np.uint8), rows)
        parts.append(
            graph.add("Cast", found, to=helper.np_dtype_to_tensor_dtype(dtype))
        )
    return graph.add("Concat", "X", *parts, axis=1) if parts else "X", replaced


def _add_trees(graph: _Graph, contents: Contents, dtype: np.dtype) -> str:
    """Append the trees, whose nodes are numbered splits first, then leaves."""
    table, replaced = _add_sets(graph, contents, dtype)
    nodes: list[tuple] = []
    targets: list[tuple] = []
    for t, tree in enumerate(contents.trees):
        n_splits = len(tree.parents)
        for s, children in enumerate(tree.children()):
            j, threshold, right, _ = replaced.get(
                tree.conditions[s], tree.conditions[s]
            )
            ids = (child if child >= 0 else n_splits + ~child for child in children)
            nodes.append((t, s, "BRANCH_LEQ", j, threshold, int(not right), *ids))
        outputs, weights = tree.leaf_outputs().tolist(), tree.step * tree.values
        for leaf, own in enumerate(weights.tolist()):
            nodes.append((t, n_splits + leaf, *_LEAF))
            votes = zip(outputs[leaf], own, strict=True)
            targets += [(t, n_splits + leaf, *vote) for vote in votes]
    if not nodes:  # the operator needs a tree
        nodes, targets = [(0, 0, *_LEAF)], [(0, 0, 0, 0.0)]
    lists: dict[str, Any] = {}
    for names, rows in ((_NODE_FIELDS, nodes), (_TARGET_FIELDS, targets)):
        lists |= zip(names, zip(*rows, strict=True), strict=True)
    if dtype == np.float64:
        for key in ("nodes_values", "target_weights"):
            lists[f"{key}_as_tensor"] = numpy_helper.from_array(
                np.array(lists.pop(key))
            )
    return graph.add(
        "TreeEnsembleRegressor",
        table,
        domain="ai.onnx.ml",
        n_targets=len(contents.bias),
        **lists,
    )
