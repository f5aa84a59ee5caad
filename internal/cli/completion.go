package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/words"
)

// The scripts know nothing of the commands. At each Tab they pass the words so
// far to `agentrun __complete`, which prints a kind of answer on the first line,
// and then a candidate and its description on each.
const (
	offerWords    = "words"
	offerFiles    = "files"
	offerPrograms = "programs"
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a shell's completion script", ArgsUsage: "bash|zsh|fish",
		Description: `Examples:
  eval "$(agentrun completion bash)"   # in ~/.bashrc
  eval "$(agentrun completion zsh)"    # in ~/.zshrc, after compinit
  agentrun completion fish > ~/.config/fish/completions/agentrun.fish`,
		Action: taking(1, func(c *cli.Context) error {
			script, known := map[string]string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[c.Args().First()]
			if !known {
				return options.Misuse(c, "there is no script for %q", c.Args().First())
			}
			_, err := fmt.Print(script)
			return err
		}),
	}
}

func completeCommand() *cli.Command {
	return &cli.Command{
		Name: "__complete", Hidden: true, SkipFlagParsing: true, HideHelp: true,
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return options.Misuse(c, "no word was given")
			}
			typed := c.Args().Slice()
			word := typed[len(typed)-1]
			kind, candidates := complete(c.App, typed[:len(typed)-1], word)
			candidates = slices.DeleteFunc(candidates, func(s string) bool { return !strings.HasPrefix(s, word) })
			_, err := fmt.Println(strings.Join(append([]string{kind}, candidates...), "\n"))
			return err
		},
	}
}

// position is how far a command line has got.
type position struct {
	command *cli.Command // nil before one is named
	flags   []cli.Flag
	// valueOf is the option whose value comes next; nil if none does.
	valueOf     cli.Flag
	afterDashes bool
	// pastOurs says that what follows is an agent's or a program's, or further operands.
	pastOurs bool
}

func positionAfter(app *cli.App, before []string) position {
	at := position{flags: app.Flags}
	for len(before) > 0 && !at.pastOurs {
		w := words.Word{Text: before[0]}
		if at.afterDashes {
			before = before[1:]
		} else {
			w, before = words.Next(at.flags, before)
		}
		switch {
		case w.Kind == words.Dashes:
			at.afterDashes = true
		case w.LacksValue:
			at.valueOf = w.Flag
		case w.Kind == words.Option:
		case at.command == nil && app.Command(w.Text) != nil:
			at.command = app.Command(w.Text)
			at.flags = at.command.Flags
		default:
			at.pastOurs = true
		}
	}
	return at
}

// complete says what can stand in place of word, after the words before.
func complete(app *cli.App, before []string, word string) (kind string, candidates []string) {
	at := positionAfter(app, before)
	switch {
	case at.pastOurs:
		return offerFiles, nil
	case at.valueOf != nil:
		return flagValues(at.valueOf, "")
	case strings.HasPrefix(word, "-") && !at.afterDashes:
		return completeOption(at.flags, word)
	case at.command != nil && at.command.Name != "help":
		return firstOperands(at.command.ArgsUsage, word)
	case at.command == nil:
		kind, candidates = agentNames(word)
		if kind == offerFiles {
			return kind, nil
		}
	}
	for _, c := range app.VisibleCommands() {
		candidates = append(candidates, c.Name+"\t"+c.Usage)
	}
	return offerWords, candidates
}

func completeOption(flags []cli.Flag, word string) (kind string, candidates []string) {
	if name, _, joined := strings.Cut(word, "="); joined {
		return flagValues(words.Find(flags, strings.TrimLeft(name, "-")), name+"=")
	}
	for _, f := range flags {
		_, text := describeFlag(f)
		candidates = append(candidates, "--"+f.Names()[0]+"\t"+text)
	}
	return offerWords, candidates
}

func agentNames(word string) (kind string, candidates []string) {
	if strings.ContainsAny(word, "/.~") {
		return offerFiles, nil
	}
	for _, a := range registry.All() {
		candidates = append(candidates, a.Name()+"\tstart a supervised "+a.Name())
	}
	return offerWords, candidates
}

// firstOperands reads what a command takes first from its usage line.
func firstOperands(argsUsage, word string) (kind string, candidates []string) {
	for token := range strings.FieldsSeq(argsUsage) {
		switch {
		case token == "AGENT":
			return agentNames(word)
		case token == "PROGRAM":
			return offerPrograms, nil
		case strings.HasPrefix(token, "[FILE"), strings.HasPrefix(token, "PATH"):
			return offerFiles, nil
		case strings.Contains(token, "|"):
			return offerWords, strings.Split(token, "|")
		}
	}
	return offerWords, nil
}

// flagValues returns the values of f, which may be nil, each after prefix.
func flagValues(f cli.Flag, prefix string) (kind string, candidates []string) {
	if f == nil {
		return offerWords, nil
	}
	syntax, _ := describeFlag(f)
	switch {
	case strings.HasSuffix(syntax, " FILE"), strings.HasSuffix(syntax, " PATH"):
		return offerFiles, nil
	case strings.HasSuffix(syntax, " AGENT"):
		_, candidates = agentNames("")
	}
	if global, ok := f.(*options.Flag); ok {
		candidates = slices.Clone(global.Key.Choices)
	}
	for i := range candidates {
		candidates[i] = prefix + candidates[i]
	}
	return offerWords, candidates
}

const bashCompletion = `# bash completion for agentrun
_agentrun() {
	local line=${COMP_LINE:0:COMP_POINT} words=() rest word kind i
	# bash splits words at = and : too. Join what had no space between.
	for ((i = 0; i <= COMP_CWORD; i++)); do
		rest=${line#"${line%%[![:space:]]*}"}
		word=${rest:0:${#COMP_WORDS[i]}}
		if ((i == 0)) || [[ $rest != "$line" ]]; then
			words+=("$word")
		else
			words[${#words[@]}-1]+=$word
		fi
		line=${rest:${#word}}
	done
	local kept=${words[${#words[@]}-1]%"$2"}
	COMPREPLY=()
	{
		read -r kind
		while read -r word rest; do COMPREPLY+=("${word#"$kept"}"); done
	} <<<"$("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)"
	case $kind in
	words) compopt +o default 2>/dev/null ;;
	programs) while read -r word; do COMPREPLY+=("$word"); done < <(compgen -c -- "$2") ;;
	esac
}
complete -o default -F _agentrun agentrun
`

const zshCompletion = `#compdef agentrun
_agentrun() {
	local -a lines
	lines=("${(@f)$(${~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
	case $lines[1] in
	words)
		lines=("${(@)lines[2,-1]/$'\t'/:}")
		_describe agentrun lines
		;;
	programs) _command_names -e ;;
	*)
		compset -P 1 '--*='
		_files
		;;
	esac
}
if [[ $funcstack[1] == _agentrun ]]; then
	_agentrun "$@"
else
	compdef _agentrun agentrun
fi
`

const fishCompletion = `# fish completion for agentrun
function __agentrun_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l program (string replace -r '^~' $HOME -- $words[1])
    set -e words[1]
    set -l lines ($program __complete $words "$word" 2>/dev/null)
    switch "$lines[1]"
        case words
            string join \n -- $lines[2..]
        case programs
            complete -C "$word"
        case '*'
            # fish offers files to a command that it does not know.
            complete -C "__agentrun_files $word"
    end
end
complete -c agentrun -f -a '(__agentrun_complete)'
`
