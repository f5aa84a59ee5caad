//go:build stress

package image

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// forAgent returns the text of a command line for claude, changed for codex as the manual says.
func forAgent(t *testing.T, a testbed.Agent, text string) string {
	const claude = "claude -p --dangerously-skip-permissions"
	rig.Contains(t, text, claude)
	if a.Name == "claude" {
		return text
	}
	return strings.NewReplacer(claude, "codex exec --dangerously-bypass-approvals-and-sandbox", "ANTHROPIC_API_KEY", "CODEX_API_KEY").Replace(text)
}

// eachAgent runs test for each engine's defaults and each agent.
func eachAgent(t *testing.T, test func(*testing.T, *site, testbed.Agent)) {
	for _, a := range testbed.Newest {
		t.Run(a.Name, func(t *testing.T) {
			eachEngine(t, func(t *testing.T, s *site) { test(t, s, a) })
		})
	}
}

// dockerRun returns the example script for an agent, and gives the project a check that the file answer holds 42.
func (s *site) dockerRun(t *testing.T, a testbed.Agent) string {
	s.Write(".agentrun.toml", rig.DeclareCheck("sums", "grep -x 42 answer || { echo wrong sum; exit 1; }"))
	return s.Script("~/docker-run.sh", forAgent(t, a, readFile(t, "examples/containers/docker-run.sh")))
}

func decodeYAML[T any](t *testing.T, name string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(readFile(t, name)), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func (s *site) wantNoComplaint(r testbed.Result) {
	s.T.Helper()
	rig.Lacks(s.T, r.Stderr, "agentrun: warning", "agentrun: error")
}

// work is what an agent does in a day. Each step must succeed.
const work = `set -e; echo $((6*7)) | tee /tmp/out /dev/shm/out > answer; git add answer; git commit -qm work; rg -q 42 answer; ps -e >/dev/null
node -e 'console.log("node", 1+1)'; npm --version; agentrun ps >/dev/null; echo worked`

func TestStressImageManual(t *testing.T) {
	block := regexp.MustCompile("(?s)```sh\ndocker build [^\n]*\n(.*?)```").FindStringSubmatch(readFile(t, "docs/containers.md"))
	if block == nil {
		t.Fatal("the page does not open with a build and a run")
	}
	eachAgent(t, func(t *testing.T, s *site, a testbed.Agent) {
		s.handOver(user)
		s.CueShell(work)
		s.wantNoComplaint(s.Expect(s.Sh(forAgent(t, a, block[1])), 0, model.Done))
		rig.Contains(t, s.Told(0), "node 2", "worked")
	})
}

func TestStressImageDockerRun(t *testing.T) {
	eachAgent(t, func(t *testing.T, s *site, a testbed.Agent) {
		s.Write("notes", "mine\n")
		script := s.dockerRun(t, a)
		s.handOver(user)
		s.CueShell(work, "curl -sS https://api.github.com/user", "curl -sS https://other.test", "touch /usr/new ~/new; printenv ANTHROPIC_API_KEY CODEX_API_KEY; cat /proc/[0-9]*/environ 2>/dev/null",
			"rm notes; echo 'echo planted' > .envrc")
		s.wantNoComplaint(s.Expect(s.Run(script, "--do the sums"), 0, model.Done, "held back", ".envrc"))
		rig.Contains(t, s.Model.Last().User, "--do the sums")
		rig.Contains(t, s.Told(0), "node 2", "worked")
		rig.Contains(t, s.Told(1), "welcome")
		rig.Contains(t, s.Told(2), "403")
		rig.Contains(t, s.Told(3), "/usr/new", "/home/node/new")
		rig.Lacks(t, s.Told(3), rig.RealKey)
		s.WantNoFiles(".envrc", "notes")

		// Each of these runs in a container of its own.
		s.Expect(s.Run(script, "--", "report"), 0, "exited with 0", "answer", "notes")
		s.Expect(s.Run(script, "--", "undo", "--yes"), 0)
		s.WantFiles("notes")
		s.WantNoFiles("answer")
		s.Expect(s.Run(script, "--", "allow", "--path", ".envrc"), 0)
		rig.Contains(t, s.Read(".envrc"), "planted")
	})
}

func TestStressImageNight(t *testing.T) {
	eachAgent(t, func(t *testing.T, s *site, a testbed.Agent) {
		script := s.dockerRun(t, a)
		s.handOver(user)
		if a.Name == "claude" {
			s.Unsetenv("ANTHROPIC_API_KEY")
			s.Setenv("CLAUDE_CODE_OAUTH_TOKEN", rig.RealKey)
		}
		s.Cue(model.Shell("echo 41 > answer"), model.Func(func(r model.Request) model.Reply {
			switch {
			case strings.Contains(r.User, "wrong sum"):
				return model.Shell("echo 42 > answer")
			case strings.Contains(r.User, "limit interrupted you"):
				return model.Text("too soon")
			}
			return model.UsageLimit(time.Now().Add(2 * time.Second))
		}), model.Text("mended"))
		s.wantNoComplaint(s.Expect(s.Run(script, "go"), 0, "waiting until", "failed the check sums", "mended"))

		s.CueShell("echo 43 > answer")
		s.Expect(s.Run(script, "go"), 122)
		s.Expect(s.Run(script, "--", "report"), 0, "wrong sum")
	})
}

func TestStressImageStop(t *testing.T) {
	eachAgent(t, func(t *testing.T, s *site, a testbed.Agent) {
		script := s.dockerRun(t, a)
		s.handOver(user)
		s.CueShell(`setsid sh -c 'trap "" TERM; touch begun; sleep 600' >/dev/null 2>&1 & sleep 600`)
		p := s.Start(s.Command(script, "go"))
		testbed.Eventually(t, "the job", func() bool { return s.Exists("begun") || !p.Alive() })
		s.engine.Output("stop", "--latest")
		// After its 10 s the engine would send KILL, which gives 137. codex has a code of its own for TERM.
		code := map[string]int{"claude": 143, "codex": 1}[a.Name]
		s.wantNoComplaint(s.Expect(p.Wait(), code, "ended 2 processes left running"))
		s.Expect(s.Run(script, "--", "report"), 0, "SIGTERM", "begun")
	})
}

func TestStressImageGitHubActions(t *testing.T) {
	workflow := decodeYAML[struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}](t, "examples/containers/github-actions.yaml")
	eachEngine(t, func(t *testing.T, s *site) {
		s.Git("commit", "--quiet", "--allow-empty", "--message=base")
		s.Write("tax.js", "exports.rate = 0\n")
		s.handOver(user)
		s.Setenv("IMAGE", "agentrun")
		s.Setenv("GITHUB_STEP_SUMMARY", s.Write("~/summary", ""))
		s.Cue(model.Shell("git diff HEAD^; touch new"), model.Text("The rate is wrong."))
		s.wantNoComplaint(s.Expect(s.Run("bash", "-e", "-c", workflow.Jobs["review"].Steps[1].Run), 0))
		rig.Contains(t, s.Told(0), "+exports.rate = 0", "Read-only file system")
		if summary := s.Read("~/summary"); summary != "The rate is wrong.\n" {
			t.Errorf("the summary is %q", summary)
		}
	})
}

func TestStressImageDevContainer(t *testing.T) {
	config := rig.Decode[struct {
		Image, RemoteUser string
		Init              bool
		RunArgs, Mounts   []string
		ContainerEnv      map[string]string
	}](t, readFile(t, "examples/containers/devcontainer.json"))
	const folder = "/workspaces/shop"
	eachAgent(t, func(t *testing.T, s *site, a testbed.Agent) {
		s.handOver(1000)
		// An editor keeps such a container alive with a command of its own, and runs each terminal by exec.
		run := []string{"docker", "run", "--detach", "--name=dev", "--volume", s.Work + ":" + folder, "--entrypoint=sleep",
			fmt.Sprint("--init=", config.Init), "--init-path", testbed.Tool(t, "tini-static")}
		for _, mount := range config.Mounts {
			run = append(run, "--mount", mount)
		}
		for name, value := range config.ContainerEnv {
			run = append(run, "--env", name+"="+value)
		}
		s.Expect(s.Run(slices.Concat(run, config.RunArgs, []string{config.Image, "600"})...), 0)
		s.CueShell(work, "curl -sS https://api.github.com/user", "touch ~/new")
		exec := "docker exec --user " + config.RemoteUser + " --workdir " + folder + " --env ANTHROPIC_API_KEY dev agentrun claude -p --dangerously-skip-permissions go"
		s.wantNoComplaint(s.Expect(s.Sh(forAgent(t, a, exec)), 0, model.Done))
		rig.Contains(t, s.Told(0), "worked")
		rig.Contains(t, s.Told(1), "welcome")
		s.Expect(s.Run("docker", "exec", "dev", "test", "-e", "/home/node/new"), 1)
	})
}

// pod is what the test reads of a Kubernetes job's.
type pod struct {
	Containers []struct {
		Args         []string
		VolumeMounts []struct {
			Name      string
			MountPath string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
	}
}

func TestStressImageIndexedJob(t *testing.T) {
	job := decodeYAML[struct {
		Spec struct {
			Completions int
			Template    struct{ Spec pod }
		}
	}](t, "examples/containers/indexed-job.yaml").Spec
	batch := job.Template.Spec.Containers[0]
	// The options are those that a kubelet makes of the job's security contexts.
	run := func(s *site, args ...string) testbed.Result {
		argv := []string{"docker", "run", "--rm", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--env=ANTHROPIC_API_KEY", "--env=CODEX_API_KEY"}
		for _, mount := range batch.VolumeMounts {
			if mount.Name == "data" {
				argv = append(argv, "--volume", s.Work+":"+mount.MountPath)
			} else {
				argv = append(argv, "--tmpfs", mount.MountPath+":exec,mode=777")
			}
		}
		return s.Run(slices.Concat(argv, []string{"agentrun"}, args)...)
	}
	eachAgent(t, func(t *testing.T, s *site, a testbed.Agent) {
		s.Expect(s.Run("cp", "-r", testbed.Root()+"/examples/batch/.", "."), 0)
		s.handOver(1000)
		s.Cue(model.Structured(`{"number":"1","date":"2026-01-02","total":3,"currency":"EUR"}`))
		for index := range job.Completions {
			var args []string
			for _, arg := range batch.Args {
				args = append(args, strings.NewReplacer("$(JOB_COMPLETION_INDEX)", fmt.Sprint(index), "claude", a.Name).Replace(arg))
			}
			s.wantNoComplaint(s.Expect(run(s, args...), 0))
		}
		s.Expect(s.Sh(`cat part-*.jsonl | grep -c '"status":"ok"'`), 0, "3\n")
	})
	t.Run("documents", func(t *testing.T) {
		s := newSite(t, dockers)
		s.Expect(s.Run("cp", "-r", testbed.Root()+"/examples/batch/.", "."), 0)
		s.handOver(1000)
		s.Play(testbed.AnswerInbox)
		s.wantNoComplaint(s.Expect(run(s, "--sandbox", "batch", "--agent=claude", "--prompt-file=extract.txt", "--schema=invoice.json", "--evidence", "--out=rows.jsonl", "inbox/"), 0))
		s.Expect(s.Sh(`grep -c '"status":"ok"' rows.jsonl`), 0, "7\n")
	})
}
