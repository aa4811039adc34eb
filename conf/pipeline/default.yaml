stages:
  clean: {method: quality}
  screen: {method: anova, k: 200}
  embed: {method: lasso}
  search: {method: forward}
