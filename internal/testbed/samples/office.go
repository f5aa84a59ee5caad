package samples

import (
	"html"
	"strings"

	"github.com/xuri/excelize/v2"
)

const schemas = "http://schemas.openxmlformats.org/"

// Docx returns a Word file with a paragraph for each line of text, and then a table if there are rows.
func Docx(text string, table ...[]string) []byte {
	var body strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		body.WriteString(WordParagraph(line))
	}
	if len(table) > 0 {
		body.WriteString("<w:tbl>")
		for _, row := range table {
			body.WriteString("<w:tr>")
			for _, cell := range row {
				body.WriteString("<w:tc>" + WordParagraph(cell) + "</w:tc>")
			}
			body.WriteString("</w:tr>")
		}
		body.WriteString("</w:tbl>")
	}
	return Zip(WordMembers(body.String()))
}

// WordParagraph returns the XML of one.
func WordParagraph(text string) string {
	return `<w:p><w:r><w:t xml:space="preserve">` + html.EscapeString(text) + "</w:t></w:r></w:p>"
}

// WordMembers returns those of a .docx whose body is this XML, for [Zip].
func WordMembers(body string) map[string]string {
	return map[string]string{
		"[Content_Types].xml": `<Types xmlns="` + schemas + `package/2006/content-types">` +
			`<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>` +
			`<Override PartName="/word/document.xml" ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>`,
		"_rels/.rels": `<Relationships xmlns="` + schemas + `package/2006/relationships">` +
			`<Relationship Id="rId1" Type="` + schemas + `officeDocument/2006/relationships/officeDocument" Target="word/document.xml"/></Relationships>`,
		"word/document.xml": `<w:document xmlns:w="` + schemas + `wordprocessingml/2006/main"><w:body>` + body + "</w:body></w:document>",
	}
}

// Xlsx returns a workbook whose one sheet, Sheet1, has these rows.
func Xlsx(rows ...[]any) []byte { return Save(Workbook(rows...)) }

// Workbook is [Xlsx] before it is saved, for a test to add to.
func Workbook(rows ...[]any) *excelize.File {
	book := excelize.NewFile()
	for i, row := range rows {
		check(book.SetSheetRow("Sheet1", must(excelize.CoordinatesToCellName(1, i+1)), &row))
	}
	return book
}

// SheetXML returns the member of a workbook for a sheet whose rows are this XML.
func SheetXML(rows string) string {
	return `<worksheet xmlns="` + schemas + `spreadsheetml/2006/main"><sheetData>` + rows + "</sheetData></worksheet>"
}

// Save closes a workbook, and returns its file.
func Save(book *excelize.File) []byte {
	defer book.Close()
	return must(book.WriteToBuffer()).Bytes()
}

// EncryptedXlsx returns a workbook that needs a password. Its bytes differ from call to call.
func EncryptedXlsx() []byte {
	return must(excelize.Encrypt(Xlsx([]any{"secret"}), &excelize.Options{Password: "password"}))
}
