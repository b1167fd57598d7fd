# conda env create -f environment.yml
# Python comes from conda-forge and the rest from pip, because conda-forge's builds lag.
name: bayes-shaping
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - -c constraints.txt
      - -e .
