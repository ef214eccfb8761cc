"""Every example in the docs and the docstrings."""

import doctest
import inspect
import re
import sys
from pathlib import Path
from unittest import mock

import pytest
import scipy

import jaxrank as jr
from jaxrank.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
DISTRIBUTED = "jax.distributed.initialize()"  # test_devices.py runs this example, in two processes


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run_doctest(text, names):
    test = doctest.DocTestParser().get_doctest(text, names, "example", None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False)
    names.update(test.globs)
    assert result.attempted
    assert not result.failed


@pytest.mark.slow(but=["README"])
@pytest.mark.parametrize("page", [x for x in PAGES if x.stem != "moving"], ids=lambda x: x.stem)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.stem == "pytorch":
        pytest.importorskip("torch")
    names = {}
    for example in examples(page):
        if DISTRIBUTED not in example:
            run_doctest(example, names)
    for target in re.findall(r"\]\(([\w./-]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


@pytest.mark.slow
def test_the_command_lines_page(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    commands = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", page, re.MULTILINE)
    assert commands
    for command, shown in commands:
        program, *arguments = command.split()
        if program == "cat":
            Path(*arguments).write_text(shown)
        else:
            main(arguments)
            assert "".join(capsys.readouterr()[::-1]) == shown


@pytest.mark.parametrize(
    "peer", ["networkx", "igraph", "sknetwork", "birankpy", "multixrank", "torch_geometric"]
)
def test_their_call_beside_ours(peer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pytest.importorskip(peer)
    shared, *pairs = examples(ROOT / "docs" / "moving.md")
    (pair,) = (pair for pair in pairs if re.search(rf"^(import|from) {peer}\b", pair, re.MULTILINE))
    assert "assert np.allclose" in pair
    with mock.patch.dict(vars(scipy)):
        exec(shared + pair, {})


PUBLIC = [getattr(module, name) for module in (jr, jr.theory) for name in module.__all__]
METHODS = {
    member
    for owner in filter(inspect.isclass, PUBLIC)
    for name, member in inspect.getmembers(owner, inspect.isroutine)
    if (name == "__call__" or name[0] != "_")
    and "jaxrank" in str(getattr(member, "__module__", ""))
}
FUNCTIONS = sorted([*filter(inspect.isfunction, PUBLIC), *METHODS], key=lambda x: x.__qualname__)
CLASSES = [x for x in PUBLIC if inspect.isclass(x) and ">>>" in x.__doc__]


@pytest.mark.slow
@pytest.mark.parametrize("documented", FUNCTIONS + CLASSES, ids=lambda x: x.__qualname__)
def test_docstring(documented, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_doctest(documented.__doc__, {"jr": jr})


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda x: x.__qualname__)
def test_a_public_function_shows_and_describes_its_arguments(function):
    parameters = dict(inspect.signature(function).parameters)
    parameters.pop("self", None)
    described, _, rest = function.__doc__.partition("Args:")[2].partition("Returns:")
    assert "Returns:" in function.__doc__
    assert rest or not parameters
    named = " ".join(re.findall(r"(?m)^ *([\w, ]+):", described)).replace(",", " ").split()
    assert set(parameters) <= set(named)
    assert all(x.kind != x.VAR_KEYWORD for x in parameters.values())
    if "normalize" in parameters:
        later = list(parameters.values())[list(parameters).index("normalize") + 1 :]
        assert all(x.kind == x.KEYWORD_ONLY for x in later)


def test_a_graph_shows_only_what_the_reference_describes():
    docs = "".join(page.read_text("utf-8") for page in PAGES)
    members = [
        name for name in dir(jr.combine({1: jr.prepare([[1]]).with_labels("a")})) if name[0] != "_"
    ]
    assert [name for name in members if not re.search(rf"[`.]{name}[`(]", docs)] == []
