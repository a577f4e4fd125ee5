name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  nox:
    name: ${{ matrix.session }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        session: [lint, docs, tests-3.11, oldest, bounds, uncompiled, upstream-3.11, interop-3.11, onnx, dask, package]
        python: ["3.11"]
        os: [ubuntu-latest]
        include:
          - { session: tests-3.13, python: "3.13", os: ubuntu-latest }
          - { session: tests-3.13, python: "3.13", os: windows-latest }
          - { session: tests-3.13, python: "3.13", os: macos-latest }
          - { session: upstream-3.13, python: "3.13", os: ubuntu-latest }
          - { session: interop-3.13, python: "3.13", os: ubuntu-latest }
    steps:
      - uses: actions/checkout@v4
        with:
          # pip cannot install from a shallow clone, which the package session does.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: startsWith(matrix.session, 'interop')
        run: sudo apt-get install --yes graphviz
      - run: python -m pip install nox
      - run: nox --error-on-missing-interpreters -s ${{ matrix.session }}
