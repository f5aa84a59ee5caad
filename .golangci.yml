version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    errorlint:
      # System calls return a bare errno, and readers a bare io.EOF.
      comparison: false
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^exec\.Cmd\.(Run|Start|Output|CombinedOutput)$
          pkg: ^os/exec$
          msg: the reaper would take the child's exit status; use proc.Run, proc.Start or proc.RunAttached
        - pattern: ^(os\.StartProcess|syscall\.(ForkExec|StartProcess)|pty\.Start\w*)$
          msg: the reaper would take the child's exit status; use proc.ForkExec or proc.Start
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
        - name: error-return
        - name: indent-error-flow
        - name: unreachable-code
        - name: var-naming
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [forbidigo]
        path: ^(internal/proc/(run|reap)\.go$|internal/testbed/|e2e/)|_test\.go$
formatters:
  enable:
    - gofmt
