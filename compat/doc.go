// Package compat has only tests. They hold this tree to every release recorded
// under testdata: what a release's manual and Go examples show must still work,
// and what it stored must still open. README.md says how, and
// docs/compatibility.md has the promises.
package compat
