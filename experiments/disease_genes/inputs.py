"""The networks and the known genes of Valdeolivas et al. (2019), with the ranks that they found."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

import jaxrank as jr
from experiments.datasets import data_file

FILES = {"interactions": "PPI_2016-11-23.gr", "pathways": "AllPathways_2016-11-24.gr"}
PUBLISHED = {"published, one network": "Monoplex.txt", "published, three networks": "Multiplex.txt"}


class Study(NamedTuple):
    """`pairs` has a row for each disease and gene, with a column for each published rank."""

    networks: dict[str, jr.Graph]
    pairs: pd.DataFrame

    @property
    def candidates(self) -> list[str]:
        return self.networks["interactions"].row_labels.tolist()

    @property
    def genes_by_disease(self) -> dict[int, list[str]]:
        return self.pairs.groupby("disease", sort=False).gene.agg(list).to_dict()

    def of_diseases(self, diseases: Sequence[int]) -> "Study":
        return self._replace(pairs=self.pairs[self.pairs.disease.isin(diseases)])


def read_study() -> Study:
    tables = [pd.read_csv(data_file(f"rwr-mh/{x}"), sep="\t") for x in PUBLISHED.values()]
    keys = {"Disease_ID": "disease", "HGNC_Symbol": "gene"}
    ranks = [x.rename(columns=keys).set_index(["disease", "gene"]).Global_Ranking for x in tables]
    pairs = pd.concat(ranks, axis=1, keys=list(PUBLISHED)).reset_index()
    networks = {name: _in_order_of_name(read_edges(name)) for name in FILES}
    return Study(networks, pairs.sort_values("disease", kind="stable", ignore_index=True))


def read_edges(network: str) -> pd.DataFrame:
    path = data_file(f"rwr-mh/{FILES[network]}")
    return pd.read_csv(path, sep=" ", header=None, keep_default_na=False)


def _in_order_of_name(edges: pd.DataFrame) -> jr.Graph:
    """The authors give a tie to the earlier name, and `leave_one_out` to the earlier node."""
    ends, genes = pd.factorize(edges.to_numpy().ravel(), sort=True)
    half = coo_array((np.ones(len(edges)), ends.reshape(-1, 2).T), shape=(len(genes), len(genes)))
    return jr.prepare((half + half.T).sign().astype(np.float32)).with_labels(genes)
