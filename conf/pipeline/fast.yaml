stages:
  clean: {method: quality, max_rows: 200000}
  screen: {method: anova, k: 100, max_rows: 200000}
  embed: {method: lasso, max_rows: 20000}
