# @package _global_
# Raschka, STAT 451, lecture 13: shuffled in the test rows, color_intensity, proline and flavanoids matter most.
data: wine
model: {name: random_forest, n_estimators: 100}
metric: accuracy
pipeline: none
evaluation: {folds: 0, holdout: 0.3, seed: 0}
significance: {test: frozen}
