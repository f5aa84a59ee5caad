// Package compat has only tests. They hold this tree to every release recorded
// under testdata: what a release offered must still be offered, and what it
// stored must still open. See docs/compatibility.md.
package compat
