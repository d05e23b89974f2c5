name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: Swatinem/rust-cache@v2
      - run: bash .ci/run

  test-with:
    name: test-with ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: lowest, python: "3.11" }
          - { name: avx2, python: "3.11" }
          - { name: newest, python: "3.x" }
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          check-latest: ${{ matrix.name == 'newest' }}
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.name }}
          workspaces: ${{ matrix.name == 'avx2' && '. -> target/avx2' || '. -> target' }}
      - run: scripts/test-with ${{ matrix.name }}
