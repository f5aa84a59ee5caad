package shell

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// A wrap describes a program that runs the rest of its command line.
type wrap struct {
	names   string // the programs of which this is true
	options string // for getopt; flags may be left out
	skip    int    // operands that come before the command
	inert   string // options with which it runs nothing here
	script  string // the option whose value is shell text
	joins   bool   // the operands are joined and given to a shell
	verbs   string // subcommands, one of which must come first
}

var wraps = []wrap{
	{names: "nohup setsid builtin busybox toybox chronic unbuffer nocache eatmydata fakeroot noglob nocorrect catchsegv valgrind " +
		"dbus-run-session proxychains proxychains4 torsocks tini dumb-init prlimit ifne cross-env corepack linux64 linux32 run-one"},
	{names: "sudo sudo-rs", inert: "l e v V", options: getopt.Abbreviable + "u|user= g|group= h|host= p|prompt= C|close-from= D|chdir= R|chroot= r|role= t|type= T|command-timeout= " +
		"U|other-user= l|list e|edit v|validate V|version s|shell i|login preserve-env?"},
	{names: "doas", inert: "C", options: "u= C="},
	{names: "pkexec run0", options: "u|user= g|group= D|chdir= setenv="},
	{names: "env", options: getopt.Abbreviable + "u|unset= C|chdir= S|split-string= a|argv0= P="},
	{names: "command", inert: "V"},
	{names: "exec", options: "a="},
	{names: "time gtime", options: "f|format= o|output="},
	{names: "timeout gtimeout", skip: 1, options: getopt.Abbreviable + "s|signal= k|kill-after="},
	{names: "nice", options: getopt.Abbreviable + "n|adjustment="},
	{names: "ionice", inert: "p", options: "c|class= n|classdata= p|pid="},
	{names: "chrt", skip: 1, inert: "p", options: "p|pid T|sched-runtime= P|sched-period= D|sched-deadline="},
	{names: "taskset", skip: 1, inert: "p", options: "p|pid"},
	{names: "numactl", options: "N|cpunodebind= m|membind= C|physcpubind= i|interleave= p|preferred="},
	{names: "stdbuf", options: "i|input= o|output= e|error="},
	{names: "caffeinate", options: "t= w="},
	{names: "chroot", skip: 1, options: "userspec= groups="},
	{names: "gosu su-exec setuidgid faketime setarch envdir", skip: 1},
	{names: "setpriv", options: "reuid= regid= ruid= euid= rgid= egid= groups= inh-caps= ambient-caps= bounding-set= pdeathsig="},
	{names: "flock", skip: 1, script: "c", options: "w|wait|timeout= E|conflict-exit-code= c|command="},
	{names: "strace ltrace", options: "o|output= e= p|attach= s|string-limit= u|user= E|env= P|trace-path= a= b= I= O= S= X="},
	{names: "unshare", inert: "p", options: "p|pid? S|setuid= G|setgid= R|root= w|wd= map-user= map-group= propagation= setgroups="},
	{names: "nsenter", inert: "p a", options: "t|target= p|pid? a|all S|setuid= G|setgid="},
	{names: "systemd-run", inert: "H M", options: "u|unit= p|property= E|setenv= H|host= M|machine= uid= gid= description= slice= working-directory= on-active= user"},
	{names: "xvfb-run", options: "n|server-num= s|server-args= e|error-file= f|auth-file= w|wait="},
	{names: "watch", joins: true, options: "n|interval= q|equexit= d|differences? x|exec"},
	{names: "entr", script: "s", options: "s="},
	{names: "npx bunx pnpx uvx", script: "c", options: "p|package= c|call= from= with= registry="},
	{names: "npm", script: "c", verbs: "exec x", options: "p|package= c|call= prefix= w|workspace="},
	{names: "pnpm yarn bun", verbs: "exec dlx x", options: "package= C|dir|cwd= F|filter="},
	{names: "uv poetry pipenv pdm hatch rye pipx pixi conda mamba micromamba", verbs: "run", options: "with= p|python|prefix= n|name= directory= project= extra= group= env-file= package="},
	{names: "bundle rbenv pyenv asdf", verbs: "exec"},
	{names: "ssh-agent firejail daemonize cgexec choom runcon sshpass retry dotenv env-cmd", options: "a= t= g= n= p= f= e= o= u= c= d="},
	{names: "perf", verbs: "stat record trace", options: "e|event= o|output= r|repeat= F|freq="},
	{names: "op doppler", verbs: "run", options: "env-file= p|project= c|config="},
	{names: "nix-shell", script: "run", options: "run|command= p|packages= A|attr="},
	{names: "agentrun", verbs: "run"}, // its options are agentrunOptions()
	{names: "direnv", verbs: "exec", skip: 1},
}

func wrapOf(name string) (w wrap, ok bool) {
	at := slices.IndexFunc(wraps, func(w wrap) bool { return text.HasWord(w.names, name) })
	if at < 0 {
		return w, false
	}
	return wraps[at], true
}

func (x *evaluator) wrapper(c *Call, args []string) (outcome, bool) {
	w, ok := wrapOf(c.Name)
	if !ok {
		return outcome{}, false
	}
	if c.Name == "agentrun" {
		w.options = agentrunOptions()
		args = withTwoDashes(args)
	}
	o := getopt.Leading(args, w.options)
	if w.verbs != "" && len(o.Operands) > 0 {
		if !text.HasWord(w.verbs, o.Operands[0]) {
			return outcome{}, false
		}
		o.Skip(1, w.options)
	} else if w.verbs != "" && !o.Has(w.script) {
		return outcome{}, false
	}
	if w.skip > 0 {
		o.Skip(w.skip, w.options)
	}
	argv := c.operands(o)
	switch {
	case c.Name == "command" && o.Has("v"):
		return x.exec(append([]Value{{Text: "which"}}, argv...), c.Trace), true
	case o.Has(strings.Fields(w.inert)...) || o.Has("help", "version"):
		x.write(unknown())
		return outcome{}, true
	case c.Name == "command" || c.Name == "builtin":
		return x.exec(argv, c.Trace), true
	}
	return x.subshell(func() outcome {
		if c.Name == "env" && o.Has("S") {
			return x.script(Value{"env " + o.Value("S") + " " + quoted(argv), c.Trace})
		}
		if c.Name == "env" && o.Has("C") {
			x.chdir(o.Value("C"))
		}
		// timeout ends only the program that it has started, whose children may stay.
		x.background = x.background || text.HasWord("setsid daemonize systemd-run timeout gtimeout", c.Name)
		switch {
		case w.script != "" && o.Has(w.script):
			return x.script(Value{o.Value(w.script), c.Trace})
		case w.joins && !o.Has("x"):
			return x.script(Value{joined(argv).Text, c.Trace})
		}
		for ; len(argv) > 0; argv = argv[1:] {
			if name, value, ok := strings.Cut(argv[0].Text, "="); ok {
				x.set(name, scalar(Value{value, argv[0].Trace}))
			} else if name != "-" {
				break
			}
		}
		if c.Name == "sudo" && o.Has("s", "i") && len(argv) < 2 {
			if len(argv) == 0 {
				return x.script(x.in.drain(x))
			}
			return x.script(argv[0])
		}
		return x.exec(argv, c.Trace)
	}), true
}

// agentrunOptions returns agentrun's own options as a getopt spec.
func agentrunOptions() string {
	var spec []string
	for _, key := range config.Keys {
		if key.TakesValue() {
			spec = append(spec, key.Flag()+"=")
		} else {
			spec = append(spec, key.Flag())
		}
	}
	return strings.Join(spec, " ")
}

// withTwoDashes respells -timeout as --timeout. agentrun takes both, and getopt
// would read the first as a cluster of letters.
func withTwoDashes(args []string) []string {
	respelled := slices.Clone(args)
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if slices.ContainsFunc(config.Keys, func(key config.Key) bool { return "-"+key.Flag() == name }) {
			respelled[i] = "-" + arg
		}
	}
	return respelled
}
