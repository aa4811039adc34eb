# Logistic regression for classes, and ridge for a numeric target.
name: penalised_linear
