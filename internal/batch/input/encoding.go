package input

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
)

// Encoding is what the user has named for text that is not Unicode. The zero Encoding is no name.
type Encoding struct {
	name  string
	named encoding.Encoding
}

// ParseEncoding takes an encoding's name or a common alias, in any case and with any punctuation.
// It goes by the encodings' own names, since the library's indexes of names do work at init.
func ParseEncoding(name string) (Encoding, error) {
	wanted := plainName(name)
	for pair := range strings.FieldsSeq(aliases) {
		if alias, own, _ := strings.Cut(pair, "="); alias == wanted {
			wanted = own
		}
	}
	all := slices.Concat(charmap.All, japanese.All, korean.All, simplifiedchinese.All, traditionalchinese.All,
		[]encoding.Encoding{unicode.UTF8, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)})
	for _, named := range all {
		own, _, _ := strings.Cut(fmt.Sprint(named), "(")
		if plainName(own) == wanted {
			return Encoding{name, named}, nil
		}
	}
	return Encoding{}, fmt.Errorf("--encoding %.100s: no such encoding; use a name such as windows-1250, iso-8859-2, shift_jis, gbk or utf-16le", name)
}

// aliases are plain names, each with the plain name that the library has. As in browsers,
// the name of a narrow standard means the code page that files with that label are really in.
const aliases = `latin1=1252 iso88591=1252 ascii=1252 usascii=1252 ansi=1252 latin2=iso88592 latin3=iso88593 latin4=iso88594
	latin5=1254 iso88599=1254 latin6=iso885910 latin9=iso885915 iso885911=874 tis620=874 macroman=macintosh maccyrillic=macintoshcyrillic
	sjis=shiftjis 932=shiftjis 31j=shiftjis 936=gbk gb2312=gbk euccn=gbk 949=euckr uhc=euckr ksc56011987=euckr 950=big5 big5hkscs=big5
	utf8sig=utf8 utf8bom=utf8 65001=utf8 utf16=utf16le ucs2=utf16le`

// plainName makes one of "Windows-1250", "cp1250" and "Windows 1250": "1250".
func plainName(name string) string {
	name = strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name))
	for _, prefix := range []string{"x", "windows", "win", "ibm", "ms", "codepage", "cp"} {
		name = strings.TrimPrefix(name, prefix)
	}
	return name
}
