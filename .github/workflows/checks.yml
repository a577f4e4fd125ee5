name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  nox:
    name: ${{ matrix.session }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        session: [lint, tests-3.11, oldest, bounds, upstream, interop, dask, package]
        python: ["3.11"]
        include:
          - session: tests-3.13
            python: "3.13"
    steps:
      - uses: actions/checkout@v4
        with:
          # pip cannot install from a shallow clone, which the package session does.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install nox
      - run: nox --error-on-missing-interpreters -s ${{ matrix.session }}
