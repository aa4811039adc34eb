# @package _global_
# The classic recipe. Step one, domain knowledge, is data.drop; replace the data with your own.
data: {name: breast_cancer, drop: ["* error"]}
stages:
  clean: {method: quality}
  collinear: {method: correlation, threshold: 0.9}
  embed: {method: lasso}
