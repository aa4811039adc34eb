# @package _global_
# Raschka, STAT 451, lecture 13: total_phenols, nonflavanoid_phenols and proanthocyanins get no weight.
data: wine
metric: accuracy
stages:
  embed: {method: lasso, C: 1.0, multiclass: ovr, penalise_intercept: true}  # as liblinear fits it
evaluation: {folds: 0, holdout: 0.3, seed: 0}
