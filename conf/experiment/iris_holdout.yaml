# @package _global_
# The label permutation test on one 80/20 split: accuracy 0.9667, and chance about 0.33.
data: iris
model: {name: logistic, preprocess: minimal}
metric: accuracy
pipeline: none
evaluation: {folds: 0, holdout: 0.2, seed: 42}
significance: {test: refit, permutations: 100}
