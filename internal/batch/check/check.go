// Package check runs the jq expressions of --check over answers. An expression
// can read nothing but the answer: no file, module or variable of the environment.
package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/itchyny/gojq"

	"github.com/agentrun/agentrun/internal/batch/schema"
)

const (
	// MaxLength is the most bytes in an expression.
	MaxLength = 16 << 10
	// maxTime is how long an expression may run on one answer.
	maxTime = 2 * time.Second
	// maxOverruns is how often in a row an expression may run too long before it is no longer tried.
	maxOverruns = 3
)

// Set is the checks of a job. It is safe for concurrent use.
type Set []*check

type check struct {
	source   string
	code     *gojq.Code
	sides    *gojq.Code // gives the two sides of a comparison; nil for any other expression
	maxTime  time.Duration
	overruns atomic.Int32
}

// Failure is a check that an answer has not passed.
type Failure struct {
	Reason string // a sentence for a person
	// Stopped says that the check ran too long, which is no fault of the answer.
	Stopped bool
}

// Compile refuses an expression that is malformed, or names a field that the schema lacks. The schema may be nil.
func Compile(sources []string, answers *schema.Schema) (Set, error) {
	var set Set
	for _, source := range sources {
		one, err := compile(source, answers)
		if err != nil {
			return nil, fmt.Errorf("--check '%.200s': %w", source, err)
		}
		set = append(set, one)
	}
	return set, nil
}

func compile(source string, answers *schema.Schema) (*check, error) {
	const example = "write a jq expression that is true for a good answer, such as '.net + .tax == .total'"
	if len(source) > MaxLength {
		return nil, fmt.Errorf("it is longer than %d KiB; split it into several checks", MaxLength>>10)
	}
	query, err := gojq.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, example)
	}
	if query.Term == nil && query.Left == nil {
		return nil, errors.New("it is empty; " + example)
	}
	if query.Op == gojq.OpAssign {
		return nil, errors.New("= assigns; compare with ==")
	}
	for _, name := range fieldsRead(query) {
		if answers != nil && answers.Lacks(name) {
			return nil, fmt.Errorf("the schema has no field %q", name)
		}
	}
	c := &check{source: source, maxTime: maxTime}
	useDecimals(query)
	c.code, err = compileWithDecimals(query)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, example)
	}
	if slices.Contains([]gojq.Operator{gojq.OpEq, gojq.OpLt, gojq.OpLe, gojq.OpGt, gojq.OpGe}, query.Op) {
		c.sides, err = compileWithDecimals(&gojq.Query{FuncDefs: query.FuncDefs, Left: query.Left, Op: gojq.OpComma, Right: query.Right})
	}
	return c, err
}

// fieldsRead returns the fields that a query plainly takes from the answer itself, and not from a part of it.
func fieldsRead(query *gojq.Query) []string {
	switch {
	case query == nil:
		return nil
	case query.Op == gojq.OpPipe, query.Op == gojq.OpModify:
		return fieldsRead(query.Left)
	case query.Term == nil:
		return append(fieldsRead(query.Left), fieldsRead(query.Right)...)
	case query.Term.Index != nil && query.Term.Index.Name != "":
		return []string{query.Term.Index.Name}
	case query.Term.Array != nil:
		return fieldsRead(query.Term.Array.Query)
	}
	return fieldsRead(query.Term.Query)
}

// Run returns the checks that an answer, which is valid JSON, does not pass.
func (s Set) Run(answer json.RawMessage) (failures []Failure) {
	if len(s) == 0 {
		return nil
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(answer))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return []Failure{{Reason: "the answer cannot be checked: " + err.Error()}}
	}
	for _, c := range s {
		if failure := c.run(value); failure != nil {
			failures = append(failures, *failure)
		}
	}
	return failures
}

// Reasons returns the reason of each failure.
func Reasons(failures []Failure) (reasons []string) {
	for _, failure := range failures {
		reasons = append(reasons, failure.Reason)
	}
	return reasons
}

// ForModel returns a line for each failure that the model may be able to mend.
func ForModel(failures []Failure) string {
	mendable := slices.DeleteFunc(slices.Clone(failures), func(failure Failure) bool { return failure.Stopped })
	return strings.Join(Reasons(mendable), "\n")
}

func (c *check) run(answer any) *Failure {
	name := fmt.Sprintf("the check '%.300s'", c.source)
	stopped := &Failure{Reason: fmt.Sprintf("%s was stopped, since it runs longer than %s", name, c.maxTime), Stopped: true}
	if c.overruns.Load() >= maxOverruns {
		return stopped
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.maxTime)
	defer cancel()
	fault := c.faultOf(ctx, answer)
	if fault != "" && ctx.Err() != nil {
		c.overruns.Add(1)
		return stopped
	}
	c.overruns.Store(0)
	if fault == "" {
		return nil
	}
	return &Failure{Reason: name + " " + fault}
}

// faultOf returns "" if the expression gives at least one result, and each is true.
func (c *check) faultOf(ctx context.Context, answer any) string {
	fault := "gives no result"
	results := c.code.RunWithContext(ctx, answer)
	for {
		result, more := results.Next()
		if !more {
			return fault
		}
		switch result := result.(type) {
		case error:
			return fmt.Sprintf("cannot be worked out: %.200s", result)
		case bool:
			if !result {
				return "fails" + c.describeSides(ctx, answer)
			}
			fault = ""
		default:
			return "gives " + gojq.Preview(result) + ", and not true or false"
		}
	}
}

// describeSides says what was compared, if that was one value with another.
func (c *check) describeSides(ctx context.Context, answer any) string {
	if c.sides == nil {
		return ""
	}
	results := c.sides.RunWithContext(ctx, answer)
	var sides []string
	for len(sides) <= 2 {
		side, more := results.Next()
		if _, failed := side.(error); failed || !more {
			break
		}
		sides = append(sides, gojq.Preview(side))
	}
	if len(sides) != 2 {
		return ""
	}
	return fmt.Sprintf(": the left side is %s, and the right is %s", sides[0], sides[1])
}
