name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    container: debian:stable # whose Chromium and PostgreSQL are plain packages
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git make python3-venv
      - uses: actions/checkout@v5
      - run: .ci/run
