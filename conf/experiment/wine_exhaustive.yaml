# @package _global_
# Raschka, STAT 451, lecture 13: the best of all 8,191 subsets has five features, at 0.992857.
data: wine
model: knn
metric: accuracy
stages:
  search: {method: exhaustive, k: best, min_k: 1, folds: {n: 5, shuffle: false}}
evaluation: {folds: 0, holdout: 0.2, seed: 123}
significance: {test: frozen}
