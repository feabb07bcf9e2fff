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

    # The layers of docs/architecture.md, from the bottom up. Each rule denies all of this module but the layers below it.
    depguard:
      rules:
        errs:
          list-mode: lax
          files: ["${config-path}/internal/errs/**", "!$test"]
          deny: &module [{pkg: github.com/samplestore/samplestore/, desc: imports point down the layers}]
        ondisk:
          list-mode: lax
          files: ["${config-path}/internal/ondisk/**", "${config-path}/internal/random/**", "!$test"]
          allow: [
            &errs github.com/samplestore/samplestore/internal/errs,
          ]
          deny: *module
        codec:
          list-mode: lax
          files: ["${config-path}/codec/**", "!$test"]
          allow: [
            *errs,
            &ondisk github.com/samplestore/samplestore/internal/ondisk,
            &random github.com/samplestore/samplestore/internal/random,
            &codec github.com/samplestore/samplestore/codec,
          ]
          deny: *module
        pure:
          list-mode: lax
          files: ["${config-path}/migrations/**", "${config-path}/index/**", "${config-path}/sampler/**", "${config-path}/pool/**", "!$test"]
          allow: [
            *errs, *ondisk, *random, *codec,
          ]
          deny: *module
        blocks:
          list-mode: lax
          files: ["${config-path}/internal/blocks/**", "!$test"]
          allow: [
            *errs, *ondisk, *random, *codec,
            &migrations github.com/samplestore/samplestore/migrations,
            &index github.com/samplestore/samplestore/index,
            &sampler github.com/samplestore/samplestore/sampler,
            &pool github.com/samplestore/samplestore/pool,
          ]
          deny: *module
        batch:
          list-mode: lax
          files: ["${config-path}/internal/batch/**", "${config-path}/internal/column/**", "${config-path}/internal/prefetch/**", "!$test"]
          allow: [
            *errs, *ondisk, *random, *codec, *migrations, *index, *sampler, *pool,
            &blocks github.com/samplestore/samplestore/internal/blocks,
          ]
          deny: *module
        state:
          list-mode: lax
          files: ["${config-path}/internal/state/**", "!$test"]
          allow: [
            *errs, *ondisk, *random, *codec, *migrations, *index, *sampler, *pool, *blocks,
            &batch github.com/samplestore/samplestore/internal/batch,
            &column github.com/samplestore/samplestore/internal/column,
            &prefetch github.com/samplestore/samplestore/internal/prefetch,
          ]
          deny: *module
        audit:
          list-mode: lax
          files: ["${config-path}/internal/audit/**", "!$test"]
          allow: [
            *errs, *ondisk, *random, *codec, *migrations, *index, *sampler, *pool, *blocks, *batch, *column, *prefetch,
            &state github.com/samplestore/samplestore/internal/state,
          ]
          deny: *module
        kinds:
          list-mode: lax
          files: ["${config-path}/internal/dataset/**", "${config-path}/internal/array/**", "${config-path}/internal/reservoir/**", "${config-path}/internal/blob/**", "!$test"]
          allow: [
            *errs, *ondisk, *random, *codec, *migrations, *index, *sampler, *pool, *blocks, *batch, *column, *prefetch, *state,
            &audit github.com/samplestore/samplestore/internal/audit,
            &segments github.com/samplestore/samplestore/internal/reservoir/segments,
          ]
          deny: *module
        loader:
          list-mode: lax
          files: ["${config-path}/internal/loader/**", "!$test"]
          allow: [
            *errs, *ondisk, *random, *codec, *migrations, *index, *sampler, *pool, *blocks, *batch, *column, *prefetch, *state, *audit,
            &dataset github.com/samplestore/samplestore/internal/dataset,
            &array github.com/samplestore/samplestore/internal/array,
            &reservoir github.com/samplestore/samplestore/internal/reservoir,
            &blob github.com/samplestore/samplestore/internal/blob,
          ]
          deny: *module
        drivers:
          list-mode: lax
          files: ["${config-path}/internal/upkeep/**", "${config-path}/internal/replica/**", "!$test"]
          allow: [
            *errs, *ondisk, *random, *codec, *migrations, *index, *sampler, *pool, *blocks, *batch, *column, *prefetch, *state, *audit, *dataset, *array, *reservoir, *blob,
            &loader github.com/samplestore/samplestore/internal/loader,
          ]
          deny: *module
        store:
          list-mode: lax
          files: ["${config-path}/store/*.go", "!$test"]
          allow: [
            *errs, *ondisk, *random, *codec, *migrations, *index, *sampler, *pool, *blocks, *batch, *column, *prefetch, *state, *audit, *dataset, *array, *reservoir, *blob, *loader,
            &upkeep github.com/samplestore/samplestore/internal/upkeep,
            &replica github.com/samplestore/samplestore/internal/replica,
          ]
          deny: *module
        above-store:
          files: ["${config-path}/store/**", "${config-path}/internal/serve/**", "!$test"]
          deny: [{pkg: github.com/samplestore/samplestore/cmd, desc: imports point down the layers}]
        below-serve:
          files: ["${config-path}/store/**", "!$test"]
          deny: [{pkg: github.com/samplestore/samplestore/internal/serve, desc: imports point down the layers}]
        wire:
          files: ["${config-path}/internal/serve/wire/**", "!$test"]
          deny: *module
        upkeep:
          files: ["${config-path}/internal/upkeep/**", "!$test"]
          deny:
            - {pkg: *dataset, desc: upkeep knows a kind only through audit.Kind}
            - {pkg: *array, desc: upkeep knows a kind only through audit.Kind}
            - {pkg: *reservoir, desc: upkeep knows a kind only through audit.Kind}
            - {pkg: *blob, desc: upkeep knows a kind only through audit.Kind}
            - {pkg: *loader, desc: upkeep knows a kind only through audit.Kind}
        light:
          files: ["${config-path}/store/*.go", "${config-path}/internal/**", "!${config-path}/internal/serve/**", "!$test"]
          deny:
            - {pkg: github.com/apache/arrow-go, desc: importing store compiles no Arrow}
            - {pkg: github.com/parquet-go/parquet-go, desc: importing store compiles no Parquet}
            - {pkg: github.com/aws, desc: importing store compiles no S3 client}
            - {pkg: github.com/spf13, desc: importing store compiles no CLI library}
            - {pkg: github.com/vbauerster, desc: importing store compiles no CLI library}
        no-io:
          files: [
            "${config-path}/migrations/**", "${config-path}/index/**", "${config-path}/sampler/**", "${config-path}/pool/**", "${config-path}/codec/**",
            "${config-path}/internal/ondisk/**", "${config-path}/internal/random/**", "${config-path}/internal/errs/**", "!$test",
          ]
          deny:
            - {pkg: os, desc: this layer does no I/O}
            - {pkg: net, desc: this layer does no I/O}
            - {pkg: syscall, desc: this layer does no I/O}
        bbolt:
          files: ["!${config-path}/internal/blocks/**", "!${config-path}/bench/**", "!$test"]
          deny:
            - {pkg: go.etcd.io/bbolt, desc: only internal/blocks touches bbolt}
