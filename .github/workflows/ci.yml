name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container: debian:12 # Its apt has both LLVM 19 and LLVM 22.
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
