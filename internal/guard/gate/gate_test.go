package gate

import (
	"encoding/json"
	"io/fs"
	"strings"
	"testing"
)

func files(path string) ([]byte, error) {
	switch path {
	case "/repo/ship.sh":
		return []byte("#!/bin/sh\ncase $1 in now) git push ;; *) git status ;; esac\n"), nil
	case "/repo/close.json":
		return []byte(`{"state": "closed"}`), nil
	}
	return nil, fs.ErrNotExist
}

var commands = map[string][]string{
	"push": {
		"git push", "git -C ../x -c a=b --no-pager push -u origin HEAD", "git --git-dir .git push --force", "/usr/bin/git push",
		"git add . && git commit -m x && git push", "sudo -u ci env A=1 timeout 9 git push", "bash -c 'git push'", "g=git; $g pu''sh",
		"./ship.sh now", "echo origin | xargs git push", "git -c alias.up=push up", "git subtree -P a push o main",
		"git submodule foreach --recursive 'git push'", "git rebase -x 'git push' main", `git push origin "$BRANCH"`, "git push -o n",
		`python3 -c 'import subprocess; subprocess.run(["git", "push"])'`, "glab mr create --push", "gh repo create x --source . --push",
		"gh api -X PATCH repos/o/r/git/refs/heads/main -f sha=1", "git push; echo 'unclosed",
	},
	"merge": {
		"gh pr merge 1 --squash", "gh -R o/r pr merge", "gh pr --repo o/r merge --auto", "glab mr accept 1", "tea pulls merge 1", "tea pr m 1",
		"gh pr merge $(gh pr list -q .[0].number) --body --help", "gh api -X PUT repos/o/r/pulls/1/merge", `gh api --method=put "repos/$R/pulls/$N/merge"`,
		"glab api -XPUT projects/1/merge_requests/2/merge", "gh api graphql -f query='mutation { mergePullRequest(input: {}) { x } }'",
	},
	"review": {
		"gh pr review 1 --approve", "glab mr approve 1", "tea pr --login x reject 1 no", "gh api repos/o/r/pulls/1/reviews -f event=APPROVE",
	},
	"close": {
		"gh issue close 1 -c done", "gh pr close 1", "glab issue close 1", "tea issues close 1", "for n in 1 2; do gh issue close $n; done",
		"gh api -X PATCH repos/o/r/issues/1 -f state=closed", "gh api -X PATCH repos/o/r/issues/1 --input close.json",
		`echo '{"state":"closed"}' | gh api -X PATCH repos/o/r/issues/1 --input -`, "glab api -X PUT 'projects/1/issues/2?state_event=close'",
	},
	"complete":     {"gh pr ready 1"},
	"make release": {"make release", "make -j 4 V=1 release", "cd x && /usr/bin/make release docs"},
	Unknown:        {"gh pr $VERB 1", `git "$@" $X`, "$GIT push", "echo 'git push", strings.Repeat("( ", 200) + "ls" + strings.Repeat(" )", 200)},
	"": {
		"git status", "git stash push", "git merge main", "git log --grep push", "git commit -m 'git push'", "git push --dry-run", "git push -h",
		"git help push", "echo gh pr merge", "cat <<E\ngit push\nE", "./ship.sh later", "ssh ci git push", "make test", "make docs release-notes",
		"gh pr view 1", "gh pr list --search merge", "gh pr comment 1 --body 'do not gh pr merge'", "gh issue lock 1", "gh pr merge --help",
		"gh pr create --title close", "gh pr ready --undo", "gh pr merge --disable-auto", "glab mr note 1 -m merge", "tea comment 1 close",
		"tea pulls ls --state closed", "gh issue list --state closed", "gh api repos/o/r/pulls/1/reviews", "gh api repos/o/r/pulls/1/merge",
		"gh api -X GET repos/o/r/issues -f state=closed", "gh api repos/o/reviews/issues -f title=x", "gh api -X PUT repos/o/r/issues/1/lock",
		`gh api "repos/$R/issues/1/comments" -f body=state=closed`, "gh api graphql -f query='{ viewer { login } }'",
		`gh api graphql -f query='mutation { addComment(input: {body: "closeIssue"}) { x } }'`,
	},
}

func TestCommand(t *testing.T) {
	rules := Rules{Commands: []string{"make release", " "}}
	for want, list := range commands {
		for _, command := range list {
			if got, gated := rules.Command(command, "/repo", files); got != want || gated != (want != "") {
				t.Errorf("%s: got %q, %v; want %q", command, got, gated, want)
			}
		}
	}
}

func TestTool(t *testing.T) {
	rules := Rules{Tools: []string{"mcp__ship__*", "deploy_*"}}
	for _, c := range [][3]string{
		{"mcp__github__merge_pull_request", "", "merge"},
		{"mcp__gitlab__merge_merge_request", "", "merge"},
		{"mcp__gitlab__accept_merge_request", "", "merge"},
		{"mcp__gitlab__approve_merge_request", "", "review"},
		{"mcp__gitea__gitea_review_pr", "", "review"},
		{"mcp__github__pull_request_review_write", "", "review"},
		{"mcp__x__closeIssue", "", "close"},
		{"mcp__x__close_issue_with_comment", "", "close"},
		{"mcp__x__mark-task-complete", "", "complete"},
		{"mcp__github__push_files", "", "push"},
		{"mcp__github__issue_write", `{"method": "update", "state": "closed"}`, "close"},
		{"mcp__gitlab__update_merge_request", `{"state_event": "close"}`, "close"},
		{"mcp__x__editIssue", `{"fields": {"status": "Done"}}`, "complete"},
		{"mcp__x__update_issue", `{"state": `, Unknown},
		{"mcp__ship__get_anything", "", "mcp__ship__get_anything"},
		{"mcp__x__deploy_site", "", "mcp__x__deploy_site"},
		{"mcp__x__update_issue", `{"state": "open", "body": "closed"}`, ""},
		{"mcp__x__list_issues", `{"state": "closed"}`, ""},
		{"mcp__github__get_pull_request_reviews", "", ""},
		{"mcp__gitea__gitea_check_merge_eligibility", "", ""},
		{"mcp__gitlab__create_merge_request", "", ""},
		{"mcp__gitlab__create_merge_request_note", "", ""},
		{"mcp__github__add_comment_to_pending_review", "", ""},
		{"mcp__x__lock_issue", "", ""},
		{"mcp__merge__preview", "", ""},
		{"mcp__playwright__browser_close", "", ""},
		{"close_agent", "", ""},
	} {
		if got, gated := rules.Tool(c[0], json.RawMessage(c[1])); got != c[2] || gated != (c[2] != "") {
			t.Errorf("%s %s: got %q, %v; want %q", c[0], c[1], got, gated, c[2])
		}
	}
}

func TestTask(t *testing.T) {
	for name, want := range map[string][2]bool{
		"merge": {true, true}, "review": {true, true}, "close": {true, true}, "complete": {true, true}, "push": {true, true},
		"comment": {false, true}, "lock": {false, true}, "deploy": {false, false},
	} {
		if gated, known := Task(name); [2]bool{gated, known} != want {
			t.Errorf("%s: got %v, %v", name, gated, known)
		}
	}
}

func FuzzGate(f *testing.F) {
	for _, list := range commands {
		f.Add(list[0], `{"state": "closed"}`)
	}
	f.Fuzz(func(t *testing.T, name, input string) {
		fromCommand, _ := Rules{}.Command(name, "/repo", files)
		fromTool, _ := Rules{}.Tool("mcp__x__"+name, json.RawMessage(input))
		for _, action := range []string{fromCommand, fromTool} {
			if gated, _ := Task(action); !gated && action != "" && action != Unknown {
				t.Fatalf("got the action %q", action)
			}
		}
	})
}
