# @package _global_
# For huge tables: each stage sees a sample of the rows, and the final model sees them all.
stages:
  clean: {method: quality, max_rows: 100000}
  screen: {method: anova, fraction: 1.0, max_k: 200, max_rows: 100000}
  embed: {method: lasso, max_k: 50, max_rows: 20000}
