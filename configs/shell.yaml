# Hydra composes configs and runs sweeps. Kindling makes the run's folder and does the printing.
hydra:
  run:
    dir: .
  sweep:
    dir: ${oc.select:run_dir,logs}
    subdir: ${hydra.job.num}
  output_subdir: null
