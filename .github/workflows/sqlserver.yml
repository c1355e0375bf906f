# Every test, and with them the ones that need Microsoft's SQL Server. See docs/testing.md.
name: SQL Server

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.version }}, staging ${{ matrix.staging }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { version: 2022, staging: in memory, memory_folder: /var/opt/mssql/data }
          - { version: 2019, staging: on disk, memory_folder: "" }
    services:
      sqlserver:
        image: mcr.microsoft.com/mssql/server:${{ matrix.version }}-latest
        env:
          ACCEPT_EULA: "Y"
          MSSQL_PID: Developer
          MSSQL_AGENT_ENABLED: "true"
          # The container listens on the runner's loopback alone, and goes with the job.
          MSSQL_SA_PASSWORD: Only-for-tests-1
        ports:
          - 127.0.0.1:1433:1433
        options: >-
          --health-cmd "/opt/mssql-tools18/bin/sqlcmd -C -b -S 127.0.0.1 -U sa -P Only-for-tests-1 -Q 'SELECT 1'"
          --health-interval 5s
          --health-retries 40
    env:
      CARGO_INCREMENTAL: "0"
      # `sa` sets each database up. The loads log in as users that the tests make, and one database is published.
      NYBBLE_TEST_SQLSERVER: sqlserver://sa:Only-for-tests-1@127.0.0.1:1433/master?TrustServerCertificate=true
      NYBBLE_TEST_SQLSERVER_MEMORY: ${{ matrix.memory_folder }}
      # The container has no merge replication, so NYBBLE_TEST_SQLSERVER_MERGE stays unset and that test is not run.
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95.0 --profile default && rustup default 1.95.0
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target/debug
          key: build-${{ hashFiles('Cargo.lock') }}
      # It installs MinIO with the runner's conda.
      - run: PATH=$PATH:$CONDA/bin tests/run
