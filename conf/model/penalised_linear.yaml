# Logistic regression for classes, and ridge for amounts.
name: penalised_linear
