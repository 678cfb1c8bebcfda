# These run the tools of the active environment, which needs the lint extra. See CONTRIBUTING.md.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: cython-lint
        name: cython-lint
        entry: cython-lint
        language: system
        types: [cython]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^(src/.*\.pyi?|pyproject\.toml)$
        pass_filenames: false
