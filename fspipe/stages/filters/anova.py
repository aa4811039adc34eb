"""The F test."""

from fspipe.stages.catalog import register
from fspipe.stages.filters.association import FTestStage


@register("anova")
class Anova(FTestStage):
    """The F test of each feature alone, on the rows in which it has a value.

    For classes this is the one-way analysis of variance, and in regression the test of a straight line. A
    categorical gets the analysis of variance of a numeric target across its levels, or the contingency test against
    classes, scored as chi-squared over its degrees of freedom. By default the features with an adjusted
    p-value of at most 0.05 stay.

    P-values are the textbook ones for independent rows, except where a few rare or extreme values meet a rare
    class or a skewed target: the F distribution is then far too hopeful, and a Poisson tail replaces it.
    With weights, groups or time they rest on an effective sample size, and a target that trends gets none.

    With keep, the score is the partial F statistic: what the feature adds to the kept ones. Its p-value
    allows for a target whose variance changes with them, as Cochran, Mantel and Haenszel's test does.

    For survival and counts it is the score test of Cox or Poisson regression, given keep, scored as chi-squared
    over its degrees of freedom. For a categorical that is close to the log-rank test. Missing values are filled as
    for a model. P-values use the robust variance where that is the larger, so they hold under overdispersion.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> Anova(k=2).fit(*load_iris(return_X_y=True)).scores_.round(2).tolist()
    [119.26, 49.16, 1180.16, 960.01]
    """

    suits = "A first, fast screen for features that shift with the target on their own."
