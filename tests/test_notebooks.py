import json
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
# What each one's text claims, in terms of its variables.
CLAIMS = {
    "1_tour": "right.sum() >= 32",
    "2_layer": "spread > alone",
    "3_learning": "found.losses.min() <= losses.min()",
    "4_npf": "scores.F.round(3).tolist() == [0.439, 0.49] and fold['leave-one-out'].min() > 0.45",
    "5_theorem": "all(cases.measured <= cases.corrected) and any(cases.measured > cases.printed)",
    "6_disease_genes": "(ranks.fitted <= 60).mean() > (ranks.iloc[:, 0] <= 60).mean() + 0.05",
}
pytestmark = pytest.mark.slow

MARKS = {"4_npf": pytest.mark.real_data, "5_theorem": pytest.mark.real_data(small=True)}
MARKS["6_disease_genes"] = pytest.mark.real_data
NAMES = [pytest.param(x.stem, marks=MARKS.get(x.stem, ())) for x in sorted(FOLDER.glob("*.ipynb"))]


@pytest.mark.parametrize("name", NAMES)
def test_notebook(name, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER.parent)
    plt.switch_backend("agg")
    cells, names = json.loads((FOLDER / f"{name}.ipynb").read_text("utf-8"))["cells"], {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]).replace("QUICK = False", "QUICK = True"), names)
    plt.close("all")
    assert eval(CLAIMS[name], names)
