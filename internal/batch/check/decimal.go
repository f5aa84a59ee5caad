package check

import (
	"fmt"
	"math/big"
	"reflect"
	"slices"

	"github.com/itchyny/gojq"
)

// jq counts in binary, where 0.1 + 0.2 is not 0.3. So each arithmetic operator of an expression is replaced by a
// function that takes its operands as the decimals that they print as, works exactly, and rounds only the result.

// decimalFunctions defines the replacements. Operands that are no numbers go to jq's own operator.
const decimalFunctions = `
def _plus($a; $b): _decimal("+"; $a; $b) // ($a + $b);
def _minus($a; $b): _decimal("-"; $a; $b) // ($a - $b);
def _times($a; $b): _decimal("*"; $a; $b) // ($a * $b);
def _over($a; $b): _decimal("/"; $a; $b) // ($a / $b);
def _plus_into(path; $b): path |= _plus(.; $b);
def _minus_into(path; $b): path |= _minus(.; $b);
def _times_into(path; $b): path |= _times(.; $b);
def _over_into(path; $b): path |= _over(.; $b);
def add: reduce .[] as $x (null; _plus(.; $x));
def add(f): [f] | add;
.`

var replacements = map[gojq.Operator]string{
	gojq.OpAdd: "_plus", gojq.OpUpdateAdd: "_plus_into",
	gojq.OpSub: "_minus", gojq.OpUpdateSub: "_minus_into",
	gojq.OpMul: "_times", gojq.OpUpdateMul: "_times_into",
	gojq.OpDiv: "_over", gojq.OpUpdateDiv: "_over_into",
}

// useDecimals replaces the operators throughout a query.
func useDecimals(query *gojq.Query) { replaceOperators(reflect.ValueOf(query)) }

// replaceOperators goes by reflection, since the library has no way to walk its syntax tree.
func replaceOperators(node reflect.Value) {
	switch node.Kind() {
	case reflect.Slice:
		for i := range node.Len() {
			replaceOperators(node.Index(i))
		}
	case reflect.Struct:
		for _, field := range node.Fields() {
			replaceOperators(field)
		}
	case reflect.Pointer:
		if node.IsNil() {
			return
		}
		replaceOperators(node.Elem())
		query, isQuery := node.Interface().(*gojq.Query)
		if isQuery && replacements[query.Op] != "" {
			call := &gojq.Func{Name: replacements[query.Op], Args: []*gojq.Query{query.Left, query.Right}}
			*query = gojq.Query{FuncDefs: query.FuncDefs, Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: call}}
		}
	}
}

func compileWithDecimals(query *gojq.Query) (*gojq.Code, error) {
	functions, err := gojq.Parse(decimalFunctions)
	if err != nil {
		return nil, err
	}
	whole := *query
	whole.FuncDefs = slices.Concat(functions.FuncDefs, query.FuncDefs)
	return gojq.Compile(&whole, gojq.WithFunction("_decimal", 3, 3, calculate))
}

// calculate takes an operator and two operands. It returns nil if it leaves them to jq.
func calculate(_ any, args []any) any {
	a := decimalOf(args[1])
	b := decimalOf(args[2])
	if a == nil || b == nil {
		return nil
	}
	switch args[0] {
	case "+":
		a.Add(a, b)
	case "-":
		a.Sub(a, b)
	case "*":
		a.Mul(a, b)
	case "/":
		if b.Sign() == 0 {
			return nil
		}
		a.Quo(a, b)
	}
	if a.IsInt() {
		return a.Num()
	}
	nearest, _ := a.Float64()
	return nearest
}

// decimalOf returns nil for anything but a finite number.
func decimalOf(value any) *big.Rat {
	if gojq.TypeOf(value) != "number" {
		return nil
	}
	number, _ := new(big.Rat).SetString(fmt.Sprint(value))
	return number
}
