# @package _global_
# Raschka, STAT 451, lecture 13: proline, flavanoids, color_intensity, od280/od315 and alcohol lead.
data: wine
metric: accuracy
stages:
  embed: {method: random_forest, n_estimators: 500, k: 5}
evaluation: {folds: 0, holdout: 0.3, seed: 0}
seed: 1
