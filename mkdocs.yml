site_name: suffstat
theme: readthedocs
exclude_docs: |
  *.py
  __pycache__/
nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to-sensors.md
      - how-to-test.md
      - how-to-rank.md
      - how-to-regression.md
      - how-to-cluster.md
      - how-to-large-pca.md
  - Reference:
      - models.md
      - data.md
      - files.md
      - dispersion.md
      - pooling.md
      - regression.md
      - gaussians.md
      - mixtures.md
      - decisions.md
      - experiments.md
      - monitoring.md
      - change-points.md
      - figures.md
      - command-line.md
      - model-file.md
      - scale.md
      - accuracy.md
      - performance.md
      - architecture.md
      - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
            extensions: ["docs/fences.py"]
markdown_extensions:
  - tables
  - pymdownx.superfences
