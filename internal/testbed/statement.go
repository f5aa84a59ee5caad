package testbed

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/agentrun/agentrun/internal/verify/model"
)

// A document for a batch with --chunk and --evidence. Its list runs through all
// chunks, and its first and last chunk disagree about the balance.
const (
	Statement = "Balance 10\n\nEntry 1\n\nEntry 2\n\nEntry 3\n\nEntry 4\n\nEntry 5\n\nEntry 6\n\nEntry 7\n\nEntry 8\n\n" +
		"Entry 9\n\nEntry 10\n\nEntry 11\n\nEntry 12\n\nBalance 20"
	StatementChunk  = "60"
	StatementSchema = `{"type":"object","required":["balance","entries"],
		"properties":{"balance":{"type":"integer"},"entries":{"type":"array","items":{"type":"integer"}}}}`
	StatementAnswer = `{"balance":20,"entries":[1,2,3,4,5,6,7,8,9,10,11,12]}`
)

var statementLine = regexp.MustCompile(`(Balance|Entry) (\d+)`)

// AnswerStatement is a script that reads a chunk of [Statement], or settles the chunks' answers for the later balance.
func AnswerStatement(req model.Request) model.Reply {
	if req.Side {
		return model.Aside(req)
	}
	if strings.Contains(req.User, "They disagree") {
		return model.Structured(`{"output":{"balance":20,"entries":null},"evidence":[{"pointer":"/balance","quote":"Balance 20"}]}`)
	}
	balance := "null"
	var entries, quotes []string
	for _, line := range statementLine.FindAllStringSubmatch(req.User, -1) {
		pointer := "/balance"
		if line[1] == "Balance" {
			balance = line[2]
		} else {
			pointer = fmt.Sprintf("/entries/%d", len(entries))
			entries = append(entries, line[2])
		}
		quotes = append(quotes, fmt.Sprintf(`{"pointer":%q,"quote":%q}`, pointer, line[0]))
	}
	return model.Structured(fmt.Sprintf(`{"output":{"balance":%s,"entries":[%s]},"evidence":[%s]}`, balance, strings.Join(entries, ","), strings.Join(quotes, ",")))
}
