# @package _global_
# How many features are enough?
data: diabetes
stages:
  search: {method: forward, k: 1}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      stages.search.k: range(1,9)
