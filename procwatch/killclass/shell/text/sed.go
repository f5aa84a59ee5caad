package text

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

const maxSedCommands = 64

// An address is a line number (-1 for the last), a pattern, or absent.
type address struct {
	line int
	re   *regexp.Regexp
}

func (a address) absent() bool { return a.line == 0 && a.re == nil }

func (a address) matches(line string, n, last int) bool {
	if a.re != nil {
		return a.re.MatchString(line)
	}
	if a.line < 0 {
		return n == last
	}
	return a.line == 0 || a.line == n
}

type sedCommand struct {
	from, to     address
	negate, open bool // open: between from and to
	verb         byte
	end          int // for "{", the index of its "}"
	re           *regexp.Regexp
	with         string
	all, print   bool
}

type sedParser struct {
	rest     string
	dialect  Dialect
	bad      bool
	patterns []string
}

func sed(args []string, read Reader) Result {
	o := getopt.Parse(args, "n|quiet|silent E|r|regexp-extended e|expression= u|unbuffered")
	scripts, files := expressionsAndFiles(o)
	p := sedParser{rest: strings.Join(scripts, "\n")}
	if o.Unlisted || !Known(p.rest) {
		return Result{}
	}
	if o.Has("E") {
		p.dialect = Extended
	}
	commands := p.script()
	if p.bad {
		return Result{Patterns: p.patterns}
	}
	fits := true
	r := overLines(read(files), func(lines []string) (out []string) {
		out, fits = runSed(commands, lines, o.Has("n"))
		return out
	})
	r.Known = r.Known && fits
	r.Patterns = p.patterns
	return r
}

func (p *sedParser) accept(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(strings.TrimLeft(p.rest, " "), prefix)
	return ok
}

func (p *sedParser) until(delimiter string) string {
	end := IndexUnescaped(p.rest, delimiter)
	s := p.rest[:end]
	rest, closed := strings.CutPrefix(p.rest[end:], delimiter)
	p.rest = rest
	p.bad = p.bad || !closed
	return s
}

func (p *sedParser) compile(pattern string, fold bool) *regexp.Regexp {
	re, err := Regexp(strings.ReplaceAll(pattern, `\t`, "\t"), p.dialect, fold)
	p.bad = p.bad || err != nil || pattern == ""
	return re
}

func (p *sedParser) address() (a address, pattern string) {
	switch {
	case p.accept("$"):
		a.line = -1
	case p.accept("/"):
		pattern = p.until("/")
		a.re = p.compile(pattern, p.accept("I"))
	default:
		rest := strings.TrimLeft(p.rest, "0123456789")
		a.line, _ = strconv.Atoi(p.rest[:len(p.rest)-len(rest)])
		p.rest = rest
	}
	return a, pattern
}

func (p *sedParser) script() (commands []sedCommand) {
	var blocks []int
	for !p.bad {
		p.rest = strings.TrimLeft(p.rest, "; \t\n")
		if p.rest == "" {
			break
		}
		var c sedCommand
		var pattern string
		c.from, pattern = p.address()
		if p.accept(",") {
			c.to, _ = p.address()
		}
		c.negate = p.accept("!")
		p.rest = strings.TrimLeft(p.rest, " ")
		if p.rest == "" || len(commands) == maxSedCommands {
			p.bad = true
			break
		}
		c.verb = p.rest[0]
		p.rest = p.rest[1:]
		if pattern != "" && c.negate == (c.verb == 'd') {
			p.patterns = append(p.patterns, pattern)
		}
		switch {
		case c.verb == 'p' || c.verb == 'd' || c.verb == 'q':
		case c.verb == '{':
			blocks = append(blocks, len(commands))
		case c.verb == '}' && len(blocks) > 0:
			commands[blocks[len(blocks)-1]].end = len(commands)
			blocks = blocks[:len(blocks)-1]
		case c.verb == 's' && p.rest != "":
			p.substitution(&c)
		default:
			p.bad = true
		}
		commands = append(commands, c)
	}
	p.bad = p.bad || len(blocks) > 0
	return commands
}

func (p *sedParser) substitution(c *sedCommand) {
	delimiter := p.rest[:1]
	p.rest = p.rest[1:]
	pattern := p.until(delimiter)
	with := p.until(delimiter)
	rest := strings.TrimLeft(p.rest, "gpiI")
	flags := p.rest[:len(p.rest)-len(rest)]
	p.rest = rest
	p.bad = p.bad || (rest != "" && Digits(rest[:1]))
	c.re = p.compile(pattern, strings.ContainsAny(flags, "iI"))
	c.with = with
	c.all = strings.Contains(flags, "g")
	c.print = strings.Contains(flags, "p")
}

// Substitute replaces the first match of re in s, or all. In with, "&" is the
// match and "\1" a group. It fails if the result would be too large.
func Substitute(re *regexp.Regexp, s, with string, all bool) (result string, n int, ok bool) {
	limit := 1
	if all {
		limit = -1
	}
	var b strings.Builder
	end := 0
	matches := re.FindAllStringSubmatchIndex(s, limit)
	for _, m := range matches {
		b.WriteString(s[end:m[0]])
		end = m[1]
		for i := 0; i < len(with); i++ {
			switch c := with[i]; {
			case b.Len() > 4*len(s)+1024:
				return "", 0, false
			case c == '&':
				b.WriteString(s[m[0]:m[1]])
			case c != '\\' || i+1 == len(with):
				b.WriteByte(c)
			default:
				i++
				g := 2 * int(with[i]-'0')
				if !Digits(with[i : i+1]) {
					b.WriteString(strings.TrimPrefix(Unescape(with[i-1:i+1]), `\`))
				} else if g < len(m) && m[g] >= 0 {
					b.WriteString(s[m[g]:m[g+1]])
				}
			}
		}
	}
	return b.String() + s[end:], len(matches), b.Len() <= MaxSize
}

// step moves a command's range on to the next line, and reports whether the command applies there.
func (c *sedCommand) step(line string, n, last int) (applies bool) {
	if c.open {
		c.open = !c.to.matches(line, n, last)
		return !c.negate
	}
	hit := c.from.matches(line, n, last)
	endHasPassed := c.to.line > 0 && c.to.line <= n
	c.open = hit && !c.to.absent() && !endHasPassed
	return hit != c.negate
}

func runSed(commands []sedCommand, lines []string, quiet bool) (out []string, fits bool) {
	size := 0
	for n, line := range lines {
		show := !quiet
		quit := false
		for i := 0; i < len(commands); i++ {
			c := &commands[i]
			size += len(line)
			if size > 4*MaxSize {
				return nil, false
			}
			if applies := c.step(line, n+1, len(lines)); !applies {
				i = max(i, c.end)
				continue
			}
			switch c.verb {
			case 'p':
				out = append(out, line)
			case 'd':
				show = false
				i = len(commands)
			case 'q':
				quit = true
				i = len(commands)
			case 's':
				var count int
				line, count, fits = Substitute(c.re, line, c.with, c.all)
				if !fits {
					return nil, false
				}
				if count > 0 && c.print {
					out = append(out, line)
				}
			}
		}
		if show {
			out = append(out, line)
		}
		if quit {
			break
		}
	}
	return out, true
}
