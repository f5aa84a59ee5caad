package parse

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/richardlehane/mscfb"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/agentrun/agentrun/internal/batch/document"

	xunicode "golang.org/x/text/encoding/unicode"
)

// storage is a folder of a compound file, the container of Office before 2007 and of Outlook.
type storage struct {
	streams map[string][]byte
	folders map[string]*storage
}

func (s *storage) folder(name string) *storage {
	if s.folders[name] == nil {
		s.folders[name] = &storage{streams: map[string][]byte{}, folders: map[string]*storage{}}
	}
	return s.folders[name]
}

func (r *reading) openCompound(data []byte) (*storage, error) {
	file, err := mscfb.New(bytes.NewReader(data))
	if err != nil {
		return nil, damagedOffice(err)
	}
	root := &storage{streams: map[string][]byte{}, folders: map[string]*storage{}}
	for _, entry := range file.File[1:] { // the first is the root
		if entry.FileInfo().IsDir() {
			continue
		}
		if err := r.unpacked(uint64(entry.Size)); err != nil {
			return nil, err
		}
		parent := root
		for _, name := range entry.Path {
			parent = parent.folder(name)
		}
		content := make([]byte, entry.Size)
		if _, err := io.ReadFull(entry, content); err != nil {
			return nil, damagedOffice(err)
		}
		parent.streams[entry.Name] = content
	}
	return root, nil
}

var errEncryptedOffice = errors.New("the Office file is encrypted; save a copy that needs no password")

func (s *storage) legacy() document.Legacy {
	switch {
	case s.streams["WordDocument"] != nil:
		return document.LegacyText
	case s.streams["Workbook"] != nil, s.streams["Book"] != nil:
		return document.LegacySheet
	case s.streams["PowerPoint Document"] != nil:
		return document.LegacySlides
	}
	return ""
}

func (r *reading) compound(name string, data []byte) error {
	root, err := r.openCompound(data)
	switch {
	case err != nil:
		return err
	case root.streams["EncryptedPackage"] != nil:
		return errEncryptedOffice
	case root.streams[fixedProperties] != nil:
		const headerSize = 32
		return r.outlook(outlookItem{root, headerSize})
	}
	return r.addForeign(name, data, root.legacy())
}

// outlookItem is a message of Outlook's, or one of its attachments or recipients: a set of numbered properties.
type outlookItem struct {
	*storage
	headerSize int // of its fixedProperties
}

// fixedProperties is the stream with the numbers and times. Each other property is a stream of its own.
const fixedProperties = "__properties_version1.0"

// The numbers of the properties, from Microsoft's [MS-OXPROPS].
const (
	subjectProperty       = 0x0037
	sentProperty          = 0x0039
	senderProperty        = 0x0C1A
	senderAddressProperty = 0x0C1F
	ccProperty            = 0x0E03
	toProperty            = 0x0E04
	receivedProperty      = 0x0E06
	bodyProperty          = 0x1000
	rtfBodyProperty       = 0x1009
	htmlBodyProperty      = 0x1013
	emailProperty         = 0x3003
	contentProperty       = 0x3701
	shortNameProperty     = 0x3704
	fileNameProperty      = 0x3707
	smtpProperty          = 0x39FE
	htmlCodePageProperty  = 0x3FDE
	codePageProperty      = 0x3FFD
	senderSMTPProperty    = 0x5D01
)

// The types of the properties that are streams.
const narrowText, wideText, binaryData, innerItem = 0x001E, 0x001F, 0x0102, 0x000D

func streamName(property, kind int) string {
	return fmt.Sprintf("__substg1.0_%04X%04X", property, kind)
}

// number returns 0 for a property that is missing.
func (o outlookItem) number(property int) uint64 {
	const entrySize = 16 // its type in 2 bytes, its number in 2, flags in 4, and its value
	entries := o.streams[fixedProperties]
	for at := o.headerSize; at+entrySize <= len(entries); at += entrySize {
		if int(binary.LittleEndian.Uint16(entries[at+2:])) == property {
			return binary.LittleEndian.Uint64(entries[at+8:])
		}
	}
	return 0
}

func (o outlookItem) text(property int) string {
	if wide, has := o.streams[streamName(property, wideText)]; has {
		text, _ := xunicode.UTF16(xunicode.LittleEndian, xunicode.IgnoreBOM).NewDecoder().Bytes(wide)
		return strings.TrimRight(string(text), "\x00")
	}
	return inCodePage(o.streams[streamName(property, narrowText)], cmp.Or(o.number(codePageProperty), o.number(htmlCodePageProperty)))
}

// inCodePage decodes text by the number that Windows has for its encoding.
func inCodePage(data []byte, number uint64) string {
	const firstISO = 28590
	page := uint32(number)
	name := map[uint32]string{
		932: "shift_jis", 936: "gbk", 949: "euc-kr", 950: "big5", 20866: "koi8-r", 21866: "koi8-u",
		50220: "iso-2022-jp", 51932: "euc-jp", 51949: "euc-kr", 54936: "gb18030", 65001: "utf-8",
	}[page]
	if page > firstISO && page <= firstISO+16 {
		name = fmt.Sprintf("iso-8859-%d", page-firstISO)
	}
	if named, err := htmlindex.Get(cmp.Or(name, fmt.Sprintf("windows-%d", page))); err == nil {
		data, _ = named.NewDecoder().Bytes(data)
	}
	return strings.TrimRight(string(data), "\x00")
}

// inner returns the attachments or the recipients, by the start of their folders' names.
func (o outlookItem) inner(prefix string) (items []outlookItem) {
	const headerSize = 8
	for _, name := range slices.Sorted(maps.Keys(o.folders)) {
		if strings.HasPrefix(name, prefix) {
			items = append(items, outlookItem{o.folders[name], headerSize})
		}
	}
	return items
}

func (o outlookItem) header() string {
	const ticksASecond, secondsTo1970 = 10_000_000, 11_644_473_600
	var lines, addresses []string
	add := func(name, value string) {
		if value = strings.TrimSpace(value); value != "" {
			lines = append(lines, name+": "+value)
		}
	}
	add("From", o.text(senderProperty)+" "+cmp.Or(o.text(senderSMTPProperty), o.text(senderAddressProperty)))
	add("To", o.text(toProperty))
	add("Cc", o.text(ccProperty))
	for _, recipient := range o.inner("__recip") {
		addresses = append(addresses, cmp.Or(recipient.text(smtpProperty), recipient.text(emailProperty)))
	}
	add("Recipients", strings.Join(addresses, ", "))
	if ticks := cmp.Or(o.number(sentProperty), o.number(receivedProperty)); ticks > 0 {
		add("Date", time.Unix(int64(ticks/ticksASecond)-secondsTo1970, 0).UTC().Format(time.RFC1123Z))
	}
	add("Subject", o.text(subjectProperty))
	return strings.Join(lines, "\n")
}

// outlook reads a .msg as [reading.mail] does other mail.
func (r *reading) outlook(message outlookItem) error {
	header := message.header()
	plain := message.text(bodyProperty)
	markup := cmp.Or(message.text(htmlBodyProperty), inCodePage(message.streams[streamName(htmlBodyProperty, binaryData)], message.number(htmlCodePageProperty)))
	if !utf8.ValidString(header + plain + markup) {
		r.note("some characters of the message are in a character set that it does not name, and were replaced")
	}
	if plain+markup == "" && message.streams[streamName(rtfBodyProperty, binaryData)] != nil {
		r.note("left out the body of the message, which Outlook has saved only as compressed RTF")
	}
	if err := cmp.Or(r.addText(header), r.html(markup), r.addText(notInHTML(plain, markup))); err != nil {
		return err
	}
	for _, attached := range message.inner("__attach") {
		if err := r.outlookAttachment(attached); err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) outlookAttachment(attached outlookItem) error {
	const headerSize = 24
	name := cmp.Or(attached.text(fileNameProperty), attached.text(shortNameProperty), "unnamed")
	if inner := attached.folders[streamName(contentProperty, innerItem)]; inner != nil && inner.streams[fixedProperties] != nil {
		return r.within(name, func() error { return r.outlook(outlookItem{inner, headerSize}) })
	}
	return r.attachment(name, attached.streams[streamName(contentProperty, binaryData)])
}
