package document

import "github.com/agentrun/agentrun/internal/batch/driver"

// A batch and its parser take turns on the parser's standard input and output:
//
//	batch                                      parser
//	a Request, as a line of JSON         ->
//	then the Request.Size bytes of a file ->
//	                                     <-    a Response, as a line of JSON
//
// The parser keeps the last file that it has opened, and exits when its input ends.

const (
	// Program is the parser's file name.
	Program = "agentrun-read"
	// ServeArgument starts the exchange. Its number changes whenever the messages do.
	ServeArgument = "serve-6"
)

// Verb is what a request asks for.
type Verb string

// The verbs.
const (
	VerbOpen  Verb = "open"  // the file's Document
	VerbShow  Verb = "show"  // the Renderings of some parts of the open file
	VerbTable Verb = "table" // a workbook's sheet of records, as a Document whose one part is CSV, or Foreign
	// VerbFormerTable gives the same rows with their cells as release 0.2.0 read them. The keys of its answers were made from those.
	VerbFormerTable Verb = "former-table"
)

// Form is the way in which parts are shown.
type Form int

// The forms.
const (
	AsPictures   Form = iota // pictures, also of PDF pages
	AsPDF                    // PDF pages as a PDF, and pictures as pictures
	AsThumbnails             // AsPictures, but small, for people
	ForOCR                   // one grey picture of each part, large enough for tesseract
)

// Request is a message to the parser.
type Request struct {
	Verb        Verb
	Size        int         `json:",omitempty"`
	Parts       []int       `json:",omitempty"` // indexes, in rising order
	Form        Form        `json:",omitempty"`
	Sheet       string      `json:",omitempty"` // "" for a workbook's only one
	Substitutes Substitutes `json:",omitempty"`
}

// Response is the parser's answer.
type Response struct {
	Document   Document    `json:",omitzero"`
	Renderings []Rendering `json:",omitempty"`
	Error      string      `json:",omitempty"`
	TooLarge   bool        `json:",omitempty"` // the Error is for a limit on size
}

// Rendering is a file that shows the parts from First to Last. A long picture has several.
type Rendering struct {
	driver.Attachment
	First, Last int
	// Words are those of a PDF's page that is shown [AsThumbnails].
	Words []Word `json:",omitempty"`
}

// Word is one on a picture.
type Word struct {
	Text string
	Box
}

// Box is a place on a picture, in shares of its width and height from the top left.
type Box struct {
	Left   float32 `json:"left"`
	Top    float32 `json:"top"`
	Right  float32 `json:"right"`
	Bottom float32 `json:"bottom"`
}
