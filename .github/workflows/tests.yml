name: tests
on: [push, pull_request]
permissions:
  contents: read
jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, python: python3, bin: bin, version: "3.11"}
          - {os: ubuntu-latest, python: python3, bin: bin, version: "3.15"}
          - {os: macos-latest, python: python3, bin: bin, version: "3.11"}
          - {os: windows-latest, python: python, bin: Scripts, version: "3.11"}
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.version }}
      - name: The README's test command
        shell: bash
        run: ${{ matrix.python }} -m venv .venv && .venv/${{ matrix.bin }}/pip install -q -e ".[test]" && .venv/${{ matrix.bin }}/pytest
