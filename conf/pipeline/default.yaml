# A small subset that predicts about as well as all features, where effects are roughly linear.
stages:
  clean: {method: quality}  # empty, constant, identifier and duplicate columns
  screen: {method: anova, k: 1000}  # only very wide tables lose features here
  embed: {method: elastic_net, l1_ratio: 0.2, rule: best, max_k: 100, max_rows: 50000}
  # The fewest of those that retain 97% of their fit. For a search by the run's own model and metric,
  # use {method: forward} alone.
  search: {method: forward, retain: 0.97, folds: 0, model: auto, metric: neg_loss, max_rows: 10000}
