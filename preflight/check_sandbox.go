package preflight

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/launcher/mode"
)

// checkSandbox refuses a sandbox that cannot be the one asked for, and otherwise says
// what it enforces and what the session will miss.
func checkSandbox(r *run) []diag.Problem {
	if r.Spec.Sandbox == mode.SandboxOff {
		return optionsThatNeedSandbox(r)
	}
	problems := missingShield(r)
	if r.Sandbox == nil {
		return append(problems, found(diag.Error, "the sandbox needs a working directory, and a place for temporary files", "start in a project, with a writable TMPDIR")...)
	}
	add := func(level diag.Level, message, fix string) {
		problems = append(problems, found(level, message, fix)...)
	}
	for _, problem := range r.Sandbox.Problems {
		add(diag.Error, problem.Message, problem.Fix)
	}
	for _, line := range r.Sandbox.Missing {
		add(diag.Warning, "not enforced: "+line, "")
	}
	if len(r.Sandbox.Problems) == 0 { // or nothing will be enforced, since nothing will start
		for _, warning := range r.Sandbox.Warnings {
			add(diag.Warning, warning.Message, warning.Fix)
		}
		for _, line := range slices.Concat(r.Sandbox.Enforced, r.Sandbox.Open) {
			add(diag.Note, line, "")
		}
	}
	return slices.Concat(problems, missingStateFiles(r), uselessSecrets(r))
}

// optionsThatNeedSandbox refuses what would not be enforced while the sandbox is off.
func optionsThatNeedSandbox(r *run) []diag.Problem {
	request := &r.Spec
	// An enclosing sandbox serves the secrets, and a rehearsal gets none.
	needsSecrets := len(request.Secrets) > 0 && !r.Guard.OuterSandboxed && request.Rehearsal == nil
	var message string
	switch {
	case request.Net == mode.NetAllowlist:
		message = "--net=allowlist is enforced by the sandbox, which is off"
	case len(request.DenyRead)+len(request.DenyWrite) > 0:
		message = "--deny-read and --deny-write are enforced by the sandbox, which is off"
	case needsSecrets:
		message = "a secret needs the sandbox, without which the agent could read its value from the shell that started agentrun"
	default:
		return nil
	}
	return found(diag.Error, message, "add --sandbox: "+r.retry("--sandbox"))
}

// uselessSecrets warns of those whose stand-ins the session does not get.
func uselessSecrets(r *run) (problems []diag.Problem) {
	for _, s := range r.Spec.Secrets {
		if slices.Contains(r.Dropped, s.Name) {
			problems = append(problems, found(diag.Warning, "the secret "+s.Name+" is withheld, stand-in and all", "see that --env-deny and --auth let it through")...)
		}
	}
	return problems
}

// missingShield reports a sandbox that must do without the signal shield.
func missingShield(r *run) []diag.Problem {
	request := &r.Spec
	shield := r.Guard.Shield
	if shield.State != ShieldUnavailable || request.Shield == mode.ShieldOn {
		return nil // checkShield refuses --shield=on
	}
	message := "the agent and its daemons cannot be shielded from signals: " + shield.Why
	if request.Sandbox == mode.SandboxBestEffort {
		return found(diag.Warning, "not enforced: "+message, "")
	}
	return found(diag.Error, message, "run without that protection: "+r.retry("--sandbox=best-effort"))
}

// missingStateFiles covers an agent's first run. To let it make a file directly
// in HOME, the sandbox would have to let it make any.
func missingStateFiles(r *run) (problems []diag.Problem) {
	if !r.Confines() || !r.Sandbox.Policy.ConfinesFiles() || r.Sandbox.Policy.Mirror != nil {
		return nil
	}
	level := diag.Warning
	if r.Facts.Headless {
		level = diag.Note
	}
	for _, file := range r.Facts.StateFiles {
		if disk.Exists(file) || slices.Contains(r.Facts.StateDirs, filepath.Dir(file)) {
			continue
		}
		problems = append(problems, diag.Problem{
			Level: level, Message: file + " does not exist and cannot be made in the sandbox, so " + r.Agent + " will forget its first-run answers",
			Fix: "run " + r.Agent + " once without --sandbox, or set " + r.Known.Variables(nil, nil).ConfigDir + " to a folder for all its state",
		})
	}
	return problems
}

// checkResuming says what becomes of the sandbox of a conversation that is resumed.
func checkResuming(r *run) []diag.Problem {
	if r.resumesSandbox {
		return found(diag.Warning, "this conversation ran in the sandbox, and so goes on in it", "to leave it: "+r.retry("--sandbox=off")+" ...")
	}
	if _, ranSandboxed := r.resumedTerms(); ranSandboxed && !r.isInASandbox() {
		return found(diag.Warning, "this conversation ran in the sandbox, and now goes on without it: instructions that were planted in it can reach all of your files", "")
	}
	return nil
}

// checkContainer tries the agent's own sandbox, where there is reason to doubt
// it. When that cannot start, every command fails and the agent still exits 0.
func checkContainer(r *run) []diag.Problem {
	own := r.Command.OwnSandbox
	if own == nil || r.Facts.NoTools || r.failed {
		return nil
	}
	read := func(path string) string {
		text, _ := os.ReadFile(path)
		return strings.TrimSpace(string(text))
	}
	suspects := obstacles(read)
	if len(suspects) == 0 {
		return nil
	}
	// A success holds for as long as these do, even if containers share the state folder.
	mounts, _ := os.Readlink("/proc/self/ns/mnt")
	scope := strings.Join(append([]string{read("/proc/sys/kernel/random/boot_id"), mounts, strconv.Itoa(os.Geteuid())}, suspects...), "\n")
	_, err := r.Prober.Ask(r.ctx, scope, own.Try...)
	if err == nil {
		return []diag.Problem{{Level: diag.Note, Message: r.Agent + "'s own sandbox can start"}}
	}
	f := diag.Problem{
		Level: diag.Error,
		Message: r.Agent + "'s own sandbox cannot start here, so its commands would fail and it would still exit 0: " + err.Error() +
			"; the likely cause is " + strings.Join(suspects, ", or "),
		Fix: "use " + r.retry("--sandbox") + ", which needs no privileges and takes its place",
	}
	if r.Confines() {
		f.Fix = "agentrun's could take its place if the container's seccomp profile allowed Landlock"
	}
	if !r.Facts.Headless {
		f.Level = diag.Warning // a person can approve each command
	}
	return []diag.Problem{f}
}

// obstacles names what may keep bubblewrap from making its namespaces. On an
// ordinary host there is nothing, and the launch does not pay for a probe.
func obstacles(read func(path string) string) (found []string) {
	status := strings.Join(strings.Fields(read("/proc/self/status")), " ") + " "
	uids := strings.Join(strings.Fields(read("/proc/self/uid_map")), " ")
	profile := read("/proc/self/attr/apparmor/current")
	for _, o := range []struct {
		holds bool
		name  string
	}{
		{strings.Contains(status, " Seccomp: 2 "), "a seccomp filter, such as a container's default profile"},
		{strings.Contains(status, " NoNewPrivs: 1 "), "an enclosing sandbox"},
		{uids != "" && uids != "0 0 4294967295", "an enclosing user namespace"},
		{strings.HasSuffix(profile, "(enforce)"), "the AppArmor profile " + profile},
		{read("/proc/sys/user/max_user_namespaces") == "0", "user.max_user_namespaces=0"},
		{read("/proc/sys/kernel/unprivileged_userns_clone") == "0", "kernel.unprivileged_userns_clone=0"},
		{read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1", "kernel.apparmor_restrict_unprivileged_userns=1"},
		// As in a Kubernetes pod, which has no seccomp profile unless it asks for one.
		{strings.Contains(read("/proc/self/mountinfo"), " /proc/sys ro,"), "a container's masked /proc"},
	} {
		if o.holds {
			found = append(found, o.name)
		}
	}
	return found
}
