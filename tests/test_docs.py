"""Every example in the docs and the docstrings."""

import doctest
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


@pytest.mark.parametrize("page", [x for x in PAGES if x.stem != "moving"], ids=lambda x: x.stem)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        if DISTRIBUTED not in example:
            run_doctest(example, names)
    for target in re.findall(r"\]\(([\w./-]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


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


@pytest.mark.parametrize("peer", ["networkx", "igraph", "sknetwork", "birankpy", "torch_geometric"])
def test_their_call_beside_ours(peer):
    pytest.importorskip(peer)
    shared, *pairs = examples(ROOT / "docs" / "moving.md")
    (pair,) = (pair for pair in pairs if re.search(rf"^(import|from) {peer}\b", pair, re.MULTILINE))
    assert "assert np.allclose" in pair
    with mock.patch.dict(vars(scipy)):
        exec(shared + pair, {})


DOCUMENTED = [getattr(module, name) for module in (jr, jr.theory) for name in module.__all__]


@pytest.mark.parametrize(
    "function", [x for x in DOCUMENTED if ">>>" in x.__doc__], ids=lambda x: x.__name__
)
def test_docstring(function):
    run_doctest(function.__doc__, {"jr": jr})
