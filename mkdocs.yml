site_name: gibbsjax
site_description: Decide how much to trust each of many models, and combine them
theme:
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
markdown_extensions: [admonition, pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - choosing.md
  - Weighing models: [tables.md, report.md, guards.md, files.md, sklearn.md, migrating.md]
  - Combining forecasts: [forecasts.md, layouts.md, command-line.md]
  - JAX: [recipes.md, tuning.md, models.md, online.md, scale.md]
  - Reference: [mathematics.md, duplicates.md, conventions.md, api.md, benchmarks.md]
  - architecture.md
