PINS     := claude-new claude-old codex-new codex-old server-memory agent-sdk safety-net
LINT     := 2.12.2
LINTER   := .cache/lint-$(LINT)
PREFIX   ?= /usr/local
# Only bash expands the ~ of PREFIX=~/.local.
INTO     := $(DESTDIR)$(if $(filter ~ ~/%,$(firstword $(PREFIX))),$$HOME$(patsubst ~%,%,$(PREFIX)),$(PREFIX))
VERSION  := $(shell sed -n 's/^const Number = "\(.*\)"/\1/p' internal/cli/version/version.go)
COMMIT   ?= $(shell git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null)
TARGETS  ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
# Which tests to run: what follows TestBench or TestStress, as for go test -run,
# and a regexp over the names of fuzz targets.
BENCH    ?=
STRESS   ?=
FUZZ     ?= .
FUZZTIME ?= 3s
# The packages whose tests `make cover` runs.
COVER    ?= ./...
# The commit that record-release records.
RELEASE  ?= HEAD
BUILD     = CGO_ENABLED=0 go build -trimpath -tags urfave_cli_no_docs \
            -ldflags '-s -w -X github.com/agentrun/agentrun/internal/cli/version.commit=$(COMMIT)'
# $(call tagged,TAG,PREFIX,REGEXP) runs the tests behind a build tag, one package at a time.
tagged    = AGENTRUN_TEST_BINARY="$(CURDIR)/bin/agentrun" go test -tags $(1) -run '^$(2)$(subst |,|^$(2),$(3))' -v -count=1 -p 1 -timeout 60m \
            $$(grep -rl --include='*_test.go' '^//go:build $(1)' * | sed 's|^|./|; s|/[^/]*$$||' | sort -u)
pinned    = $(CURDIR)/.cache/pins/$(1)/node_modules/.bin

.PHONY: build install uninstall dist demo test test-programs test-setup cover bench stress fuzz record-release lint clean

build:
	$(BUILD) -o bin/ ./cmd/...

install: build
	scripts/lay-out bin "$(INTO)"

uninstall:
	cd "$(INTO)" && rm -rf bin/agentrun bin/agentrun-batch bin/agentrun-fleet bin/agentrun-read share/doc/agentrun share/man/man1/agentrun.1 \
		share/bash-completion/completions/agentrun share/zsh/site-functions/_agentrun share/fish/vendor_completions.d/agentrun.fish

dist: build
	rm -rf dist
	set -e; for target in $(TARGETS); do \
		name=agentrun-$(VERSION)-$$target; \
		GOOS=$${target%-*} GOARCH=$${target#*-} $(BUILD) -o dist/bin/ ./cmd/...; \
		scripts/lay-out dist/bin dist/$$name; \
		tar -C dist --owner=0 --group=0 --numeric-owner -czf dist/$$name.tar.gz $$name; \
		rm -rf dist/bin dist/$$name; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >SHA256SUMS

demo:
	@scripts/install-pins claude-new server-memory
	@$(BUILD) -o bin/ ./cmd/agentrun
	@PATH="$(call pinned,claude-new):$(call pinned,server-memory):$$PATH" bin/agentrun demo

test-programs:
	scripts/install-pins $(PINS)
	scripts/install-tools test
	scripts/install-temporal
	scripts/install-git

# The tests expect --version to give a commit, and outside a clone there is none.
test-setup: COMMIT := $(or $(COMMIT),test-build)
test-setup: build test-programs
	go mod download

test: test-setup
	AGENTRUN_TEST_BINARY="$(CURDIR)/bin/agentrun" go test -race -vet=off -count=1 -p 2 -timeout 45m ./...

cover: test-programs
	scripts/cover $(COVER)

bench: test-setup
	scripts/install-pins srt
	scripts/install-tools bench
	{ CI=true $(call tagged,bench,TestBench,$(BENCH)); echo $$? >.cache/bench.status; } | tee .cache/bench.log
	@printf '\n| Work | agentrun | Peer | Ratio | Target |\n|---|---|---|---|---|\n'
	@sed -n '/^| /p' .cache/bench.log
	@exit $$(cat .cache/bench.status)

stress: test-setup
	scripts/install-kernel
	if echo Image | grep -Eq '^($(STRESS))'; then scripts/install-tools image && scripts/build-image; fi
	$(call tagged,stress,TestStress,$(STRESS))

fuzz:
	scripts/fuzz '$(FUZZ)' $(FUZZTIME)

# Builds RELEASE from its own source, and has it write compat/testdata/COMMIT; see compat/README.md.
record-release: test-programs
	set -e; commit=$$(git rev-parse --short=7 '$(RELEASE)^{commit}'); \
	source=$$(mktemp -d); trap 'rm -rf "$$source"' EXIT; \
	git archive $$commit | tar -x -C "$$source"; \
	$(MAKE) -C "$$source" build COMMIT=$$commit; \
	CI=true AGENTRUN_TEST_BINARY="$$source/bin/agentrun" \
		go test -tags record -run '^TestRecord$$' -v -count=1 ./compat -args -release $$commit -source "$$source"

# golangci-lint caches findings with absolute paths, and under -trimpath it reuses them for
# the same source elsewhere, where it reports excluded ones too. So each place has its own cache.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/$(LINTER)/findings$(CURDIR)
lint: $(LINTER)/bin/golangci-lint
	$< run --build-tags stress,bench,record ./...

$(LINTER)/bin/golangci-lint:
	scripts/install-linter $(LINT) "$(CURDIR)/$(LINTER)"

clean:
	rm -rf bin dist
