version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, unconvert, copyloopvar, usetesting]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
