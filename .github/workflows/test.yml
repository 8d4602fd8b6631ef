name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  readme:
    name: The README's commands on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11", bin: .venv/bin }
          - { os: macos-latest, python: "3.12", bin: .venv/bin }
          - { os: windows-latest, python: "3.12", bin: .venv/Scripts }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m venv .venv
      - if: runner.os == 'Linux'
        run: .venv/bin/pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
      - if: runner.os == 'macOS'
        run: brew install libomp
      - run: ${{ matrix.bin }}/pip install -e . && ${{ matrix.bin }}/plantlit fit --config configs/demo.yaml
      - run: ${{ matrix.bin }}/pip install -e '.[test]' && ${{ matrix.bin }}/pytest -n auto

  lowest:
    name: The lowest versions that plantlit allows
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v6
      - run: uv venv --python 3.11 && uv pip install --resolution lowest-direct -e '.[test]'
      - run: .venv/bin/pytest -n auto
