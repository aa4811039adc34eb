# @package _global_
# Raschka, STAT 451, lecture 13: alcohol, flavanoids, color_intensity, hue and proline.
data: wine
model: logistic
metric: accuracy
stages:
  search: {method: rfe, k: 5}
evaluation: {folds: 0, holdout: 0.3, seed: 0}
