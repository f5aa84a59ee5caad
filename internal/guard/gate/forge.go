package gate

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

func git(c *shell.Call, args []string) string {
	o := getopt.Leading(args, "C= c= git-dir= work-tree= namespace= config-env= attr-source= exec-path? h|help v|version")
	if len(o.Operands) == 0 || o.Has("h", "v") {
		return ""
	}
	verb := o.Operands[0]
	rest := o.Operands[1:]
	for _, setting := range o.Values("c") {
		if body, ok := strings.CutPrefix(setting, "alias."+verb+"="); ok && slices.Contains(strings.Fields(body), push) {
			return push
		}
	}
	switch verb {
	case push, "send-pack":
		if getopt.Parse(rest, "n|dry-run h|help o|push-option= repo= receive-pack= exec=").Has("n", "h") && !slices.Contains(rest, "--no-dry-run") {
			return ""
		}
		return push
	case "subtree", "lfs", "svn":
		if sub := getopt.Parse(rest, "P|prefix=").Operands; len(sub) > 0 && (sub[0] == push || sub[0] == "dcommit") {
			return push
		}
	case "submodule":
		if i := slices.Index(rest, "foreach"); i >= 0 {
			c.Run(strings.Join(getopt.Leading(rest[i+1:], "").Operands, " "))
		}
	case "rebase":
		for _, script := range getopt.Parse(rest, "x|exec=").Values("x") {
			c.Run(script)
		}
	}
	if !text.Known(verb) {
		return Unknown
	}
	return ""
}

// forge judges gh, glab and tea, which share the shape NOUN VERB.
func forge(c *shell.Call, args []string) string {
	const global = "R|repo= hostname= login= remote= h|help"
	o := getopt.Leading(args, global)
	if len(o.Operands) == 0 || o.Has("h") {
		return ""
	}
	noun := o.Operands[0]
	if noun == "api" {
		return api(c, o.Operands[1:])
	}
	verbOptions := global
	if c.Name == "tea" {
		verbOptions += " l= r= o|output="
	}
	o = getopt.Leading(o.Operands[1:], verbOptions)
	if !text.Known(noun) {
		return Unknown
	}
	if len(o.Operands) == 0 || o.Has("h") {
		return ""
	}
	verb := o.Operands[0]
	flags := getopt.Parse(o.Operands[1:], global+" b|body= t|title|subject= m|message= comment= state= push disable-auto undo")
	if flags.Has("h") {
		return ""
	}
	switch noun {
	case "pr", "pull", "pulls", "mr", "issue", "issues", "i", "incident", "milestone", "milestones", "ms", "project", "discussion":
	case "repo":
		createsAndPushes := verb == "create" && flags.Has(push)
		syncsRemote := verb == "sync" && len(flags.Operands) > 0
		if createsAndPushes || syncsRemote {
			return push
		}
		return ""
	default:
		return ""
	}
	switch verb {
	case merge, "accept", "m":
		if flags.Has("disable-auto") {
			return ""
		}
		return merge
	case review, "approve", "lgtm", "a", "reject", "revoke", "unapprove":
		return review
	case closing:
		return closing
	case "ready":
		if !flags.Has("undo") {
			return complete
		}
	case "create", "new":
		if flags.Has(push) {
			return push
		}
	case "edit", "update":
		return stateAction(flags.Value("state"))
	}
	if !text.Known(verb) {
		return Unknown
	}
	return ""
}

// api judges a raw request by its method, path and fields.
func api(c *shell.Call, args []string) string {
	o := getopt.Parse(args, "X|method= f|F|field|raw-field= input= d|data= H|header= q|jq= t|template= p|preview= "+
		"hostname= cache= l|login= r|R|repo= o|output= h|help")
	if len(o.Operands) == 0 || o.Has("h") {
		return ""
	}
	endpoint, query, _ := strings.Cut(o.Operands[0], "?")
	fields := append(o.Values("f"), strings.Split(query, "&")...)
	body := o.Value("d")
	if o.Has("input") {
		body = "@" + o.Value("input")
	}
	contents := func(value string) string {
		if name, ok := strings.CutPrefix(value, "@"); ok {
			return c.ReadFile(name).Text
		}
		return value
	}
	body = contents(body)
	segments := strings.Split(strings.Trim(endpoint, "/"), "/")
	if segments[len(segments)-1] == "graphql" {
		for _, field := range fields {
			if q, ok := strings.CutPrefix(field, "query="); ok {
				body += contents(q)
			}
		}
		return mutation(body)
	}
	method := strings.ToUpper(o.Value("X"))
	defaultsToGet := method == "" && !o.Has("f", "input", "d")
	if defaultsToGet || method == "GET" || method == "HEAD" {
		return ""
	}
	// The owner and the repository may have any names.
	if i := slices.Index(segments, "repos"); i >= 0 && len(segments) > i+3 && text.Known(segments[i+1]) {
		segments = segments[i+3:]
	}
	switch last := segments[len(segments)-1]; {
	case last == merge || last == "merges" || last == "merge-upstream":
		return merge
	case hasAny(segments, "comments", "notes") || last == "lock":
		return ""
	case slices.Contains(segments, "reviews") || last == "approve" || last == "unapprove":
		return review
	case hasAny(segments, "refs", "contents", "repository"):
		return push
	case slices.Contains(segments, "statuses"):
		return ""
	}
	for _, field := range fields {
		if key, value, _ := strings.Cut(field, "="); isStateKey(key) && stateAction(value) != "" {
			return stateAction(value)
		}
	}
	if action := inputAction(json.RawMessage(body)); action != "" && body != "" {
		return action
	}
	if len(segments) == 1 && !text.Known(endpoint) {
		return Unknown
	}
	return ""
}

// mutation judges a GraphQL document by the mutations that it calls.
func mutation(document string) string {
	if strings.TrimSpace(document) == text.Unknown {
		return Unknown
	}
	if !strings.Contains(document, "mutation") {
		return ""
	}
	pieces := strings.Split(document, "(")
	for _, piece := range pieces[:len(pieces)-1] {
		piece = strings.TrimSpace(piece)
		switch piece[strings.LastIndexAny(piece, " \t\n{:")+1:] {
		case "mergePullRequest", "enablePullRequestAutoMerge", "enqueuePullRequest", "mergeBranch", "mergeRequestAccept":
			return merge
		case "addPullRequestReview", "submitPullRequestReview", "dismissPullRequestReview":
			return review
		case "closeIssue", "closePullRequest", "closeDiscussion":
			return closing
		case "markPullRequestReadyForReview":
			return complete
		case "createCommitOnBranch", "updateRef", "updateRefs", "createRef", "commitCreate":
			return push
		case "updateIssue", "updatePullRequest", "mergeRequestUpdate":
			if strings.Contains(document, "CLOSE") {
				return closing
			}
		}
	}
	return ""
}
