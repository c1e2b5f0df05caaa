version: "2"

linters:
  default: none
  enable: [errcheck, govet, ineffassign, revive, staticcheck, unused]
  exclusions:
    rules:
      # The examples defer these as users do.
      - path: examples/
        linters: [errcheck]
        source: 'defer .*\.(Close|Unregister)\(\)'

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
