version: "2"

linters:
  default: none
  enable: [errcheck, govet, ineffassign, revive, staticcheck, unused]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
