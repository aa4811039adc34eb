# @package _global_
# A filter, an embedded method and two wrappers, each choosing five features for two models.
data: breast_cancer
stages:
  pick: {method: anova, k: 5}
significance: {test: frozen}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      stages.pick.method: anova,lasso,forward,rfe
      model: logistic,lda
