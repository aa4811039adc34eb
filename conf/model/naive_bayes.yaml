name: naive_bayes
