name: breast_cancer
