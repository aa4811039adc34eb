# @package _global_
# A label permutation test: accuracy is about 0.97, chance about 0.33, and p = 1/101.
data: iris
metric: accuracy
pipeline: none
significance: {test: refit, permutations: 100}
