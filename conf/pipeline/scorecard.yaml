# @package _global_
# A credit scorecard. It is judged by logistic regression on weights of evidence, unless a model is named.
default_model: scorecard
stages:
  clean: {method: quality}
  search: {method: scorecard}
