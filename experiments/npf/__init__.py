"""NPF: Zhao et al., BMC Bioinformatics 21:355 (2020). `docs/npf.md` has the method."""
