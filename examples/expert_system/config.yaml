# Turn a decision tree into a rule base, or apply a rule base to a table.
#
#   python -m examples.expert_system.expert data=table data.path=loans.csv data.target=repaid
#   python -m examples.expert_system.expert rules=RUN/rules.yaml input=new.csv

defaults:
  - data: credit
  - evaluation: holdout
  - _self_

tree: # scikit-learn's arguments
  max_leaf_nodes: 12 # each leaf becomes a rule
  min_samples_leaf: 0.01 # a share of the training rows, or a count
seed: 0
run_dir: null # the folder for rules.yaml; by default a new one under logs/

rules: null # a rule base: apply it instead of learning one
input: null # the table to apply it to
output: null # a CSV file; by default the answers are printed
