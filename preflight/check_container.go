package preflight

import (
	"os"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/diag"
)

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
