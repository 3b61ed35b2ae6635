site_name: gbnx
site_description: Gaussian Bayesian networks as plain networkx DiGraphs
use_directory_urls: false
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            heading_level: 3
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Tutorials: [own-graph.md, malocclusion.md, gibbs.md]
  - Your table: [files.md, columns.md, rows.md, missing.md]
  - Learning: [structure.md, independence.md]
  - Using a network: [fitting.md, queries.md, effects.md, pictures.md, storage.md]
  - Without Python: [command-line.md, report.md]
  - Reference: [ecosystem.md, speed.md, api.md, architecture.md]
