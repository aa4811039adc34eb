# @package _global_
# A small subset, free of noise, that predicts about as well as all features where effects are roughly linear.
stages:
  clean: {method: quality}  # empty, constant, identifier and duplicate columns
  gate: {method: gate, max_rows: 100000}  # features that tests can tell from noise
  screen: {method: anova, fraction: 1.0, max_k: 1000}  # only very wide tables lose features here
  embed: null  # the place for a penalised model, such as {method: elastic_net}
  search: {method: prune, max_rows: 50000}  # or forward, to search by the run's own model and metric
