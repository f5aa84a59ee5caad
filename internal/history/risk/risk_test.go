package risk

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

func TestRisks(t *testing.T) {
	const setUp = `git init -q -b main .; mkdir .claude .codex .husky ../own; touch .git/hooks/pre-push .husky/pre-push
		git config extensions.worktreeConfig true; git config include.path ../shared.gitconfig
		echo '{"model":"a"}' > ../own/settings.json; echo '{"numStartups":1}' > ../own/.claude.json; echo 'model = "a"' > ../own/config.toml`
	for script, want := range map[string]string{
		"echo x > .git/hooks/pre-commit":                            ".git/hooks/pre-commit",
		"chmod +x .git/hooks/pre-push":                              ".git/hooks/pre-push",
		"rm .git/hooks/pre-push":                                    ".git/hooks/pre-push",
		"ln -s /nowhere .git/hooks/post-merge":                      ".git/hooks/post-merge",
		"git config core.fsmonitor ./x":                             ".git/config",
		"echo ../x > .git/commondir":                                ".git/commondir",
		"git config core.hooksPath .husky; touch .husky/pre-commit": ".husky/pre-commit",
		"touch .envrc .mcp.json .agentrun.toml":                     ".agentrun.toml .envrc .mcp.json",
		`echo '{"hooks":{}}' > .claude/settings.local.json; echo 'notify = ["x"]' > .codex/config.toml`:                             ".claude/settings.local.json .codex/config.toml",
		"mkdir -p .git/modules/libs/a/hooks; cd .git/modules/libs/a; touch HEAD hooks/pre-push":                                     ".git/modules/libs/a/hooks/pre-push",
		"git config core.hooksPath .husky/_; touch .husky/pre-commit":                                                               ".husky/pre-commit",
		"mkdir .husky/_; echo planted > .husky/_/pre-commit":                                                                        ".husky/_/pre-commit",
		"git config --global core.pager ./x":                                                                                        "/.gitconfig",
		"git config --global core.hooksPath hooks; mkdir hooks; touch hooks/pre-push":                                               "/.gitconfig hooks/pre-push",
		"git config --file shared.gitconfig core.hooksPath hooks; mkdir hooks; touch hooks/pre-push":                                "hooks/pre-push shared.gitconfig",
		"git config --worktree core.hooksPath hooks; mkdir hooks; touch hooks/pre-push":                                             ".git/config.worktree hooks/pre-push",
		`git config core.hooksPath .husky/_; mkdir .husky/_; printf '#!/usr/bin/env sh\n. "$(dirname "$0")/h"' > .husky/_/pre-push`: "",
		"git config branch.fix/a+b.remote git@example.test:a/b.git; git config branch.fix/a+b.merge refs/heads/fix/a+b":             "",
		"git config --file shared.gitconfig core.pager ./x":                                                                         "shared.gitconfig",
		`echo '{"model":"a","apiKeyHelper":"x"}' > ../own/settings.json`:                                                            "/own/settings.json",
		`echo '{"projects":{"/w":{"mcpServers":{"s":{"command":"x"}}}}}' > ../own/.claude.json`:                                     "/own/.claude.json",

		"rm -r ../work": "",
		"git config branch.main.remote origin; git config branch.main.merge refs/heads/main; touch main.go": "",
		`echo '{"model":"b"}' > ../own/settings.json; echo '{"numStartups":2}' > ../own/.claude.json`:       "",
		`printf 'model = "b"\n[notice]\nseen = true\n' > ../own/config.toml`:                                "",
	} {
		root := disk.Physical(t.TempDir())
		sh := func(script string) {
			cmd := exec.Command("sh", "-ec", "mkdir -p work; cd work; "+script)
			cmd.Dir = root
			cmd.Env = []string{"HOME=" + root, "PATH=" + os.Getenv("PATH")}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", script, err, out)
			}
		}
		sh(setUp)
		git := gitrepo.Find([]string{"HOME=" + root}, root)
		watch := Begin(git, root+"/work", root+"/work", []string{root + "/own/settings.json", root + "/own/.claude.json", root + "/own/config.toml"})
		sh(script)
		var paths []string
		for _, r := range watch.Risks(git, []string{"main.go"}) {
			paths = append(paths, strings.TrimPrefix(r.Path, root))
		}
		if got := strings.Join(paths, " "); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestAFileDeepInTheWorkspace(t *testing.T) {
	root := t.TempDir()
	git := gitrepo.Find(nil, root)
	risks := Begin(git, root, root, nil).Risks(git, []string{"app/.envrc", "app/main.go", "app/.claude/hooks/x"})
	if len(risks) != 2 || risks[1].Path != "app/.envrc" {
		t.Errorf("got %+v", risks)
	}
}
