// Package samples makes documents for tests, in each format that a batch reads.
// The same arguments give the same bytes. All is made in memory, so a failure
// is a mistake in the test, and panics.
package samples

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"slices"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// Gzip packs data.
func Gzip(data []byte) []byte {
	var out bytes.Buffer
	packer := gzip.NewWriter(&out)
	must(packer.Write(data))
	check(packer.Close())
	return out.Bytes()
}

// Zip returns an archive with these members, in the order of their names.
func Zip(members map[string]string) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		must(io.WriteString(must(archive.Create(name)), members[name]))
	}
	check(archive.Close())
	return out.Bytes()
}

// Unzip returns the members of an archive, for a test to change and give to [Zip].
func Unzip(data []byte) map[string]string {
	members := map[string]string{}
	for _, member := range must(zip.NewReader(bytes.NewReader(data), int64(len(data)))).File {
		members[member.Name] = string(must(io.ReadAll(must(member.Open()))))
	}
	return members
}

// CutShort returns the first half of a file, as a broken download leaves it.
func CutShort(data []byte) []byte { return slices.Clone(data[:len(data)/2]) }
