"""Information gain, and its two normalised forms."""

import math

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.stages.catalog import register
from fspipe.stages.filters.discrete import BinningStage
from fspipe.stages.ranking import RankingStage


@register("info_gain")
class InfoGain(BinningStage, RankingStage):
    """H(target) - H(target | feature) in bits, counted on bins (Quinlan 1986).

    It favours features with many levels, which gain_ratio and symmetrical_uncertainty make up for. By
    default the better half stays.

    Examples
    --------
    >>> InfoGain().fit([[0, 0], [0, 1], [1, 0], [1, 1]], ["a", "a", "b", "b"]).scores_.round(3).tolist()
    [1.0, 0.0]
    """

    suits = "Categorical tables whose features have similar numbers of levels."
    complexity = "features x rows x log(rows)"

    def rank(self, table: Table, run: Context) -> np.ndarray:
        features, y = self.binned(table)
        return features.information(y) / math.log(2)


@register("gain_ratio")
class GainRatio(BinningStage, RankingStage):
    """Information gain over the feature's own entropy, from 0 to 1, counted on bins (Quinlan 1986).

    It can favour features that are nearly constant. By default the better half stays.

    Examples
    --------
    >>> X = [["x", "p"], ["x", "q"], ["y", "r"], ["y", "s"]]
    >>> GainRatio().fit(X, [0, 0, 1, 1]).scores_.round(3).tolist()
    [1.0, 0.5]
    """

    suits = "Categorical tables in which some features have many more levels than others."
    complexity = "features x rows x log(rows)"

    def rank(self, table: Table, run: Context) -> np.ndarray:
        features, y = self.binned(table)
        return features.information(y) / np.where(features.entropies > 0, features.entropies, 1.0)


@register("symmetrical_uncertainty")
class SymmetricalUncertainty(BinningStage, RankingStage):
    """2 I(feature; target) / (H(feature) + H(target)), from 0 to 1, counted on bins.

    By default the better half stays.

    Examples
    --------
    >>> X = [["x", "p"], ["x", "q"], ["y", "r"], ["y", "s"]]
    >>> SymmetricalUncertainty().fit(X, [0, 0, 1, 1]).scores_.round(3).tolist()
    [1.0, 0.667]
    """

    suits = "Mixed tables, on one scale that favours neither many levels nor nearly constant features."
    complexity = "features x rows x log(rows)"

    def rank(self, table: Table, run: Context) -> np.ndarray:
        features, y = self.binned(table)
        return features.uncertainty(y)
