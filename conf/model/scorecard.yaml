# Unpenalised logistic regression on weights of evidence, for two classes.
name: scorecard
