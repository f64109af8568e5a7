"""The public interface: recorded and documented.

After changing it, rewrite the snapshot with ``python -m tests.test_public_api``.
"""

import doctest
import inspect
import re
from pathlib import Path

import pytest
from numpydoc.validate import validate

import skdiversity
from tests.estimators import public_objects

RECORD = Path(__file__).with_name("public_api.txt")
OBJECTS = {name: item for name, item in public_objects() if callable(item)}


def own_attributes(cls):
    """Yield the public methods and properties that skdiversity defines."""
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        generated = name.endswith("_request") and hasattr(cls, "fit")
        if owner.__module__.startswith("skdiversity") and not (
            name[0] == "_" or generated
        ):
            yield name, inspect.getattr_static(cls, name)


def callables():
    for name, item in OBJECTS.items():
        yield name, item
        for attribute, value in own_attributes(item) if isinstance(item, type) else ():
            if callable(method := getattr(item, attribute)):
                yield f"{name}.{attribute}", method
            elif isinstance(value, property):
                yield f"{name}.{attribute}", None


def interface():
    """Return a line for each name, and each parameter with its place and default."""
    lines = {name for name, _ in public_objects()}
    for name, function in callables():
        lines.add(name)
        parameters = inspect.signature(function).parameters if function else {}
        for place, p in enumerate(parameters.values()):
            where = "keyword" if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else place
            default = "" if p.default is p.empty else f"={p.default!r}"
            if p.name != "self":
                lines.add(f"{name}({where}: {p.name}{default})")
    return lines


def test_the_snapshot_is_today_s_interface():
    assert set(RECORD.read_text().splitlines()) == interface()


@pytest.mark.parametrize("name", [name for name, function in callables() if function])
def test_docstrings_describe_the_parameters(name):
    # Missing or undocumented parameters, wrong order, unknown sections.
    serious = {"GL06", "GL07", "GL08", "PR01", "PR02", "PR03", "SS01"}
    checked = validate(f"skdiversity.{name}")
    if (
        "Parameters" not in checked["docstring"]
        and "Attributes" in checked["docstring"]
    ):
        serious.remove("PR01")  # a result, which users read and do not build
    errors = checked["errors"]
    assert [text for code, text in errors if code in serious] == []


@pytest.mark.parametrize(
    "name", [name for name, f in callables() if f and ">>>" in (f.__doc__ or "")]
)
def test_docstring_examples(name):
    text = inspect.getdoc(dict(callables())[name])
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(optionflags=flags).run(example).failed == 0


@pytest.mark.parametrize("name", OBJECTS)
def test_source_can_be_found(name):
    assert OBJECTS[name].__name__ in inspect.getsource(OBJECTS[name])


if __name__ == "__main__":
    RECORD.write_text("\n".join(sorted(interface())) + "\n")


def test_packages_import_only_the_names_that_others_share():
    root, reached = Path(skdiversity.__file__).parent, []
    for path in root.glob("*/**/*.py"):
        own = path.relative_to(root).parts[0]
        for package, module in re.findall(
            r"^ *from skdiversity\.(\w+)\.(\w+)", path.read_text("utf-8"), re.MULTILINE
        ):
            if package not in (own, "_core") and module != "_shared":
                reached.append(f"{path.name} imports {package}.{module}")
    assert not reached
