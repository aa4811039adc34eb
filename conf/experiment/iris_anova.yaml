# @package _global_
# F statistics: petal length 1180.16, petal width 960.01, sepal length 119.26, sepal width 49.16.
data: iris
stages:
  screen: {method: anova, k: 2}
