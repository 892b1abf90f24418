mlflow: # needs the `mlflow` extra
  _target_: lightning.pytorch.loggers.MLFlowLogger
  experiment_name: kindling
  run_name: ${run_dir}
  tracking_uri: ${oc.env:MLFLOW_TRACKING_URI,"sqlite:///mlflow.db"}
