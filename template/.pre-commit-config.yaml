# Enable these with: .venv/bin/pre-commit install
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
