site_name: idxmap
site_description: Fast, checked loading of IDX files, the format of MNIST and its relatives
strict: true
use_directory_urls: false # So that the pages also open from a folder, without a server.
exclude_docs: |
  *.py
  __pycache__/
watch: [src, CONTRIBUTING.md]
hooks: [docs/theme/hooks.py]
extra_css: [theme/extra.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Recipes: recipes.md
  - Run a program faster: run.md
  - PyTorch: pytorch.md
  - Guides:
      - Arrays: arrays.md
      - Datasets: datasets.md
      - Augmentation: augmentation.md
      - Importing: importing.md
      - Saving and exporting: exporting.md
      - Keras and Dask: adapters.md
      - Command line: cli.md
  - Look up:
      - Reference: reference.md
      - Errors: errors.md
      - Folders and downloads: folders.md
      - The cache: cache.md
      - The IDX format: format.md
      - Performance: performance.md
  - Development:
      - Changelog: repository/CHANGELOG.md # The hook adds these two pages.
      - Contributing: repository/CONTRIBUTING.md
      - Architecture: architecture.md

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      enable_inventory: false # It would list the private module of each name.
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            line_length: 72
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
