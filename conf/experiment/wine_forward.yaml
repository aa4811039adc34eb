# @package _global_
# Raschka, STAT 451, lecture 13: alcohol, flavanoids, color_intensity, hue and proline; test accuracy 0.9722.
data: wine
model: knn
metric: accuracy
stages:
  search: {method: forward, k: 5, folds: {n: 5, shuffle: false}}
evaluation: {folds: 0, holdout: 0.2, seed: 123}
