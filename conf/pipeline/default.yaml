# @package _global_
# A small subset that predicts about as well as all features, where effects are roughly linear.
stages:
  clean: {method: quality}  # empty, constant, identifier and duplicate columns
  screen: {method: anova, fraction: 1.0, max_k: 1000}  # only very wide tables lose features here
  embed: {method: elastic_net, l1_ratio: 0.3, rule: best, max_k: 100, max_rows: 50000}
  search: {method: prune, max_rows: 10000}  # or forward, to search by the run's own model and metric
