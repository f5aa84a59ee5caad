package shell

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

// A wrap describes a program that runs the rest of its command line.
type wrap struct {
	options string // for getopt; flags may be left out
	skip    int    // operands that come before the command
	inert   string // options with which it runs nothing here
	script  string // the option whose value is shell text
	joins   bool   // the operands are joined and given to a shell
	verbs   string // subcommands, one of which must come first
}

func wrapOf(name string) (w wrap, ok bool) {
	switch name {
	case "nohup", "setsid", "builtin", "busybox", "toybox", "chronic", "unbuffer", "nocache", "eatmydata", "fakeroot",
		"noglob", "nocorrect", "catchsegv", "valgrind", "dbus-run-session", "proxychains", "proxychains4", "torsocks",
		"tini", "dumb-init", "prlimit", "ifne", "cross-env", "corepack", "linux64", "linux32", "run-one":
	case "sudo", "sudo-rs":
		w.options = getopt.Abbreviable + "u|user= g|group= h|host= p|prompt= C|close-from= D|chdir= R|chroot= r|role= t|type= T|command-timeout= " +
			"U|other-user= l|list e|edit v|validate V|version s|shell i|login preserve-env?"
		w.inert = "l e v V"
	case "doas":
		w.options = "u= C="
		w.inert = "C"
	case "pkexec", "run0":
		w.options = "u|user= g|group= D|chdir= setenv="
	case "env":
		w.options = getopt.Abbreviable + "u|unset= C|chdir= S|split-string= a|argv0= P="
	case "command":
		w.inert = "V"
	case "exec":
		w.options = "a="
	case "time", "gtime":
		w.options = "f|format= o|output="
	case "timeout", "gtimeout":
		w.options = getopt.Abbreviable + "s|signal= k|kill-after="
		w.skip = 1
	case "nice":
		w.options = getopt.Abbreviable + "n|adjustment="
	case "ionice":
		w.options = "c|class= n|classdata= p|pid="
		w.inert = "p"
	case "chrt":
		w.options = "p|pid T|sched-runtime= P|sched-period= D|sched-deadline="
		w.skip = 1
		w.inert = "p"
	case "taskset":
		w.options = "p|pid"
		w.skip = 1
		w.inert = "p"
	case "numactl":
		w.options = "N|cpunodebind= m|membind= C|physcpubind= i|interleave= p|preferred="
	case "stdbuf":
		w.options = "i|input= o|output= e|error="
	case "caffeinate":
		w.options = "t= w="
	case "chroot":
		w.options = "userspec= groups="
		w.skip = 1
	case "gosu", "su-exec", "setuidgid", "faketime", "setarch", "envdir":
		w.skip = 1
	case "setpriv":
		w.options = "reuid= regid= ruid= euid= rgid= egid= groups= inh-caps= ambient-caps= bounding-set= pdeathsig="
	case "flock":
		w.options = "w|wait|timeout= E|conflict-exit-code= c|command="
		w.skip = 1
		w.script = "c"
	case "strace", "ltrace":
		w.options = "o|output= e= p|attach= s|string-limit= u|user= E|env= P|trace-path= a= b= I= O= S= X="
	case "unshare":
		w.options = "p|pid? S|setuid= G|setgid= R|root= w|wd= map-user= map-group= propagation= setgroups="
		w.inert = "p"
	case "nsenter":
		w.options = "t|target= p|pid? a|all S|setuid= G|setgid="
		w.inert = "p a"
	case "systemd-run":
		w.options = "u|unit= p|property= E|setenv= H|host= M|machine= uid= gid= description= slice= working-directory= on-active= user"
		w.inert = "H M"
	case "xvfb-run":
		w.options = "n|server-num= s|server-args= e|error-file= f|auth-file= w|wait="
	case "watch":
		w.options = "n|interval= q|equexit= d|differences? x|exec"
		w.joins = true
	case "entr":
		w.options = "s="
		w.script = "s"
	case "npx", "bunx", "pnpx", "uvx":
		w.options = "p|package= c|call= from= with= registry="
		w.script = "c"
	case "npm":
		w.options = "p|package= c|call= prefix= w|workspace="
		w.script = "c"
		w.verbs = "exec x"
	case "pnpm", "yarn", "bun":
		w.options = "package= C|dir|cwd= F|filter="
		w.verbs = "exec dlx x"
	case "uv", "poetry", "pipenv", "pdm", "hatch", "rye", "pipx", "pixi", "conda", "mamba", "micromamba":
		w.options = "with= p|python|prefix= n|name= directory= project= extra= group= env-file= package="
		w.verbs = "run"
	case "bundle", "rbenv", "pyenv", "asdf":
		w.verbs = "exec"
	case "ssh-agent", "firejail", "daemonize", "cgexec", "choom", "runcon", "sshpass", "retry", "dotenv", "env-cmd":
		w.options = "a= t= g= n= p= f= e= o= u= c= d="
	case "perf":
		w.options = "e|event= o|output= r|repeat= F|freq="
		w.verbs = "stat record trace"
	case "op", "doppler":
		w.options = "env-file= p|project= c|config="
		w.verbs = "run"
	case "nix-shell":
		w.options = "run|command= p|packages= A|attr="
		w.script = "run"
	case "agentrun":
		w.options = agentrunOptions()
		w.verbs = "run"
	case "direnv":
		w.verbs = "exec"
		w.skip = 1
	default:
		return w, false
	}
	return w, true
}

func (x *evaluator) wrapper(c *Call, args []string) (outcome, bool) {
	w, ok := wrapOf(c.Name)
	if !ok {
		return outcome{}, false
	}
	if c.Name == "agentrun" {
		args = withTwoDashes(args)
	}
	o := getopt.Leading(args, w.options)
	advance := func(n int) {
		more := getopt.Leading(o.Operands[min(n, len(o.Operands)):], w.options)
		o.Options = append(o.Options, more.Options...)
		o.Operands = more.Operands
	}
	if w.verbs != "" && len(o.Operands) > 0 {
		if !hasWord(w.verbs, o.Operands[0]) {
			return outcome{}, false
		}
		advance(1)
	} else if w.verbs != "" && !o.Has(w.script) {
		return outcome{}, false
	}
	if w.skip > 0 {
		advance(w.skip)
	}
	argv := c.Args[len(args)-len(o.Operands):]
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
			x.set("PWD", scalar(Value{Text: x.resolve(o.Value("C"))}))
		}
		// timeout ends only the program that it has started, whose children may stay.
		x.background = x.background || hasWord("setsid daemonize systemd-run timeout gtimeout", c.Name)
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
