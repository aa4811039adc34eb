# @package _global_
# For far more columns than rows. Correlated features stay together, and no search overfits the few rows.
stages:
  clean: {method: quality}
  screen: {method: anova, fraction: 1.0, max_k: 1000}
  embed: {method: elastic_net, rule: best, max_k: 30}
