# Logistic regression with C = 0.25, or ridge with alpha = 4.
name: penalised_linear
