# @package _global_
# For curved effects and interactions. It is judged by a forest, unless a model is named.
default_model: random_forest
stages:
  clean: {method: quality}
  screen:  # ReliefF sees features that matter only together; the forest sees the rest
    method: vote
    rule: union
    branches:
      neighbours: {method: relieff, k: 25, max_rows: 5000}
      trees: {method: random_forest, k: 25, max_rows: 20000}
  search: {method: boruta, rounds: 20, max_rows: 10000}
  embed: {method: random_forest, importance: oob_permutation, k: 20, max_rows: 10000}
