version: "2"

run:
  relative-path-mode: gomod
  allow-serial-runners: true

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting

  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [errcheck]
        text: \.Release` is not checked # a second release of a buffer is harmless
      - linters: [forbidigo]
        path: ^(cmd|examples|internal/notices)/|_test\.go$
      - linters: [forbidigo]
        path: ^(bench/.*|[^/]*)$ # the benchmark module

  settings:
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print.*|log\.(Print|Fatal|Panic).*|print|println|os\.Exit)$
          msg: the library never prints or exits

    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: context-as-argument
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: var-naming

    # Imports point down this list: cmd, store's sub-packages, store,
    # store/internal, migrations, index, sampler, pool, and then codec, ondisk and random.
    depguard:
      rules:
        codec:
          files: ["${config-path}/codec/**", "${config-path}/internal/ondisk/**", "${config-path}/internal/random/**", "!$test"]
          deny:
            - &pool {pkg: github.com/samplestore/samplestore/pool, desc: imports point down the layers}
            - &sampler {pkg: github.com/samplestore/samplestore/sampler, desc: imports point down the layers}
            - &index {pkg: github.com/samplestore/samplestore/index, desc: imports point down the layers}
            - &migrations {pkg: github.com/samplestore/samplestore/migrations, desc: imports point down the layers}
            - &store {pkg: github.com/samplestore/samplestore/store, desc: imports point down the layers}
            - &cmd {pkg: github.com/samplestore/samplestore/cmd, desc: imports point down the layers}
        pool:
          files: ["${config-path}/pool/**", "!$test"]
          deny: [*sampler, *index, *migrations, *store, *cmd]
        sampler:
          files: ["${config-path}/sampler/**", "!$test"]
          deny: [*index, *migrations, *store, *cmd]
        index:
          files: ["${config-path}/index/**", "!$test"]
          deny: [*migrations, *store, *cmd]
        migrations:
          files: ["${config-path}/migrations/**", "!$test"]
          deny: [*store, *cmd]
        store:
          files: ["${config-path}/store/**", "!$test"]
          deny: [*cmd]
        store-core:
          files: ["${config-path}/store/*.go", "${config-path}/store/internal/**", "!$test"]
          deny:
            - {pkg: github.com/samplestore/samplestore/store/ingest, desc: it builds on store}
            - {pkg: github.com/samplestore/samplestore/store/remote, desc: it builds on store}
            - {pkg: github.com/apache/arrow-go, desc: importing store compiles no Arrow}
            - {pkg: github.com/parquet-go/parquet-go, desc: importing store compiles no Parquet}
            - {pkg: github.com/aws, desc: importing store compiles no S3 client}
            - {pkg: github.com/spf13, desc: importing store compiles no CLI library}
            - {pkg: github.com/vbauerster, desc: importing store compiles no CLI library}
        no-io:
          files: ["${config-path}/codec/**", "${config-path}/internal/ondisk/**", "${config-path}/internal/random/**", "${config-path}/pool/**", "${config-path}/sampler/**", "${config-path}/index/**", "!$test"]
          deny:
            - {pkg: os, desc: this layer does no I/O}
            - {pkg: net, desc: this layer does no I/O}
            - {pkg: syscall, desc: this layer does no I/O}
        bbolt:
          files: ["!${config-path}/store/internal/**", "!${config-path}/bench/**", "!$test"]
          deny:
            - {pkg: go.etcd.io/bbolt, desc: only store/internal touches bbolt}
