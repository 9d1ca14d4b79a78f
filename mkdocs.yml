site_name: fastlr
site_dir: build/site
strict: true
hooks: [tools/site_hooks.py]
watch: [README.md, examples, fastlr]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the theme's fonts would be fetched from Google
  features: [navigation.sections, navigation.footer, search.highlight, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search:
      separator: '[\s\-.,:=()]+'  # so that "fit_rolling" finds "fastlr.fit_rolling(X, y)"
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false  # read the source, so that nothing need be compiled
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - choosing.md
  - Fit a table:
      - tables.md
      - categories.md
      - least-squares.md
  - Get errors and tests:
      - inference.md
      - plots.md
  - Regularise:
      - ridge.md
      - lasso.md
  - Smooth:
      - smoothing.md
      - local-regression.md
  - Fit many models and panels:
      - many-fits.md
      - panels.md
  - Fit large data:
      - streams.md
      - dask.md
      - sparse.md
      - wide-data.md
      - gradient-descent.md
  - Come from another library:
      - scikit-learn.md
      - migrating.md
  - Look up:
      - Reference:
          - reference/index.md
          - reference/least-squares.md
          - reference/formulas.md
          - reference/ridge.md
          - reference/lasso.md
          - reference/local-regression.md
          - reference/many-fits.md
          - reference/gradient-descent.md
          - reference/linear-model.md
          - reference/plot.md
          - reference/settings.md
      - input.md
      - accuracy.md
      - methods.md
      - limits.md
      - benchmarks.md
      - platforms.md
      - architecture.md
