package parse_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

// addresses starts a message, and also the text that is made of it.
const addresses = "From: a@example.com\nTo: b@example.org\n"

func message(rest string) []byte { return []byte(addresses + rest) }

// multipart returns the end of a header, and a body of these parts.
func multipart(kind string, parts ...string) string {
	return fmt.Sprintf("Content-Type: multipart/%s; boundary=%[1]s\n\n--%[1]s\n%s\n--%[1]s--\n", kind, strings.Join(parts, "\n--"+kind+"\n"))
}

const asText, asHTML = "Content-Type: text/plain\n\n", "Content-Type: text/html\n\n"

func TestMailIsDecoded(t *testing.T) {
	r := newReader(t)
	for rest, want := range map[string]string{
		"Received: by a server\n\nPlain":                                                                              "Plain",
		"Subject: =?iso-8859-1?q?M=FCller?=\n\nx":                                                                     "Subject: Müller\nx",
		"Content-Transfer-Encoding: base64\n\nVG90\nYWw=":                                                             "Total",
		"Content-Type: text/plain; charset=koi8-r\n\n\xf3\xde\xc5\xd4":                                                "Счет",
		"Content-Type: text/plain; charset=iso-2022-jp\n\n\x1b$B@A5a=q\x1b(B":                                         "請求書",
		"Content-Type: text/plain; charset=windows-1252\nContent-Transfer-Encoding: quoted-printable\n\n12,=\n50 =80": "12,50 €",
		"Content-Transfer-Encoding: Quoted-Printable\n\n12,= \t\n50":                                                  "12,50",
		"X-Note: a line\nthat lost its indent\nContent-Transfer-Encoding: base64\n\nVG90YWw=":                         "Total",
		multipart("signed", asText+"Total", "Content-Type: application/pgp-signature\n\nsignature"):                   "Total",
	} {
		r.expectText(rest, message(rest), addresses+want)
		r.expectText(rest+", as Windows saves it", slices.Concat([]byte("\ufeff"), bytes.ReplaceAll(message(rest), []byte("\n"), []byte("\r\n"))), addresses+want)
	}
}

func TestHTMLMailBecomesItsText(t *testing.T) {
	r := newReader(t)
	for html, want := range map[string]string{
		"<head><title>x</title><style>p{}</style></head><p>M&uuml;ller\n &amp; Co<br>Town<!-- x --></p><p>Next": "Müller & Co\nTown\n\nNext",
		"Total: <b>42</b>.75, <span>1,</span><span>200</span> for <strong>P-1041</strong>":                      "Total: 42.75, 1,200 for P-1041",
		"$19<sup>99</sup>": "$19^99",
		"<p style='position:absolute;clip:rect(0,0,0,0)'>1<p style='opacity:.01'>2<p style='font-size:1pt'>3<p style='opacity:.5'>4":        "4",
		"<style>@layer a{@media (min-width:1px){.x{display:none;&:hover{color:red}}}@media print{p{display:none}}}</style><p class=x>1<p>2": "2",
		"<style>:root{--ink-color:#fff}.x{color:var(--ink-color)}</style><p class=x>1<p class=x style='--ink-color:#000'>2":                 "2",
		"$19<span style='vertical-align:super'>99</span>":                                                                               "$19^99",
		"<p style='display:flex'><b>2</b><b>50</b><b>.00</b></p><b style='display:block'>Net</b><b>1</b>":                               "2 50.00\n\nNet 1",
		"<style>.n::before{content:'\\2212'} p:after{content:'.';visibility:hidden}</style><p class=n>40":                               "−40",
		"<p style='color:transparent'>1<p style='color:rgb(254 254 254)'>2<dialog>3</dialog><p hidden style='display:block'>4":          "4",
		"<img src=dark.jpg><p style='position:absolute;color:#fff'>1":                                                                   "1",
		"<style>@import url(dark.css);</style><p style='color:#fff'>1":                                                                  "1",
		"<svg><title>x</title><text>1</text><text>2</text></svg><iframe srcdoc='<p>3'></iframe>":                                        "1 2 3",
		"<select multiple><option selected>1<option>2<option selected>3</select>":                                                       "1, 3",
		"<TABLE><TR><TH>Count<TH>Price<TR><TD>4<TD>19.99</TABLE>":                                                                       "Count | Price\n4 | 19.99",
		"<table><tr><td>\n<p>4</p>\n</td><td><div>19.99</div></td></tr></table>":                                                        "4 | 19.99",
		"<table><tr><td>&nbsp;</td><td><p>1</p><p>2</p></td></tr></table>":                                                              "| 1; 2",
		"<pre>1\n2</pre><ul><li>3<li><a href='https://example.com/4'>5</a></ul><script>6</script>":                                      "```\n1\n2\n```\n\n• 3\n\n• 5 <https://example.com/4>",
		"<style>.x{display:none}</style><p class=x>1<p style='color:#fff'>2<p hidden>3<p style='text-decoration:line-through'>4 &lt; 5": "~~4 < 5~~",
		"<ol type=a start=2><li>x</ol><table><tr><td>1<td rowspan=2>2<tr><td>3</table>":                                                 "b. x\n\n1 | 2\n3 | 2",
		"<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>":                                                                              "1/2",
	} {
		r.expectText(html, message(asHTML+html), addresses+want)
	}
}

func TestFlowedLinesAreJoined(t *testing.T) {
	const flowed = "Content-Type: text/plain; format=flowed; delsp=yes\n\n"
	const text = flowed + "Total  \n1,2 \n84.50\n> It was 1,3 \n> 00.00 \n From Ann\n-- \nBo"
	const want = "Total 1,284.50\n> It was 1,300.00\nFrom Ann\n--\nBo"
	r := newReader(t)
	r.expectText("a part", message(multipart("mixed", text)), addresses+want)
	r.expectText("the whole", message(text), addresses+want)
	if format := document.FormatOf(message(text)); format != document.Mail {
		t.Errorf("the whole is taken for the format %d", format)
	}
}

func TestMailInTwoVersionsIsReadOnceUnlessTheyDiffer(t *testing.T) {
	r := newReader(t)
	for _, c := range []struct{ text, html, want string }{
		{"Total: 42.75", "<p>Total <b>42.75</b>", "Total 42.75"},
		{"https://example.com/view/123456789", "<p>Your total is 42.75", "Your total is 42.75"},
		{"Order 17 is on its way.", "<p>Total 42.75", "Only in the plain-text version:\nOrder 17 is on its way.\nTotal 42.75"},
		{"", "<p>Total", "Total"},
		{"Total", "", "Total"},
	} {
		r.expectText(c.text, message(multipart("alternative", asText+c.text, multipart("related", asHTML+c.html))), addresses+c.want)
	}
}

func TestAttachmentsAreReadByTheirContent(t *testing.T) {
	r := newReader(t)
	scan := samples.PNG(samples.Picture(80, 40, "Receipt"))
	pdf := samples.PDF("in the PDF")
	forwarded := samples.Mail("Inner", "in the inner body", samples.Attachment{Name: "wrong.txt", Data: samples.Docx("in the docx")})
	mail := samples.Mail("Outer", "in the body",
		samples.Attachment{Name: "Rechnung März.pdf.gz", Data: samples.Gzip(pdf)},
		samples.Attachment{Name: "forwarded.eml", Data: forwarded},
		samples.Attachment{Name: "old.mbox", Data: samples.Mbox(message("\nin the mailbox"))},
		samples.Attachment{Name: "photo", Data: scan},
		samples.Attachment{Name: "lines.csv", Data: []byte("a,b")})
	got := r.open(mail)
	rest := textOf(got)
	for _, want := range []string{"Subject: Outer", "in the body", "Attachment: Rechnung März.pdf.gz", "in the PDF", "Subject: Inner", "in the inner body", "in the docx", "in the mailbox"} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is not in its place in %q", want, textOf(got))
		}
	}
	if last := got.Parts[len(got.Parts)-1]; last.Kind != document.Foreign || last.Name != "lines.csv" || string(last.Data) != "a,b" {
		t.Errorf("the last part is %+v", last)
	}
	if shown := r.show(mail, document.AsPDF); len(shown) != 2 || !bytes.Equal(shown[0].Data, pdf) || !bytes.Equal(shown[1].Data, scan) {
		t.Errorf("%d renderings, want the PDF and the photo", len(shown))
	}
	r.expectText("a forwarded message", message(multipart("mixed", "Content-Type: message/rfc822\n\n"+addresses+"\nTotal")),
		addresses+"Attachment: message/rfc822\n"+addresses+"Total")
}

func TestAttachmentThatIsLabelledAsText(t *testing.T) {
	r := newReader(t)
	labelled := func(label string) []byte {
		const rest = "\nContent-Disposition: attachment; filename=a.pdf\nContent-Transfer-Encoding: base64\n\n"
		return message(multipart("mixed", "Content-Type: "+label+rest+base64.StdEncoding.EncodeToString(samples.PDF("Total"))))
	}
	for _, label := range []string{"text/html", "text/plain; charset=UTF-8"} {
		r.expectText(label, labelled(label), addresses+"Attachment: a.pdf\nTotal")
	}
	r.expectBad("a code page", labelled("text/plain; charset=windows-1252"), "labelled it as text")
	csv := "Content-Type: text/csv; charset=koi8-r; name=a.csv\n\n\xf3\xde\xc5\xd4"
	if got := r.open(message(multipart("mixed", csv))).Parts[2].Data; string(got) != "Счет" {
		t.Errorf("an attachment that is text became %q", got)
	}
}

func TestWhatMailLosesIsNamed(t *testing.T) {
	r := newReader(t)
	r.expectNotes(samples.Mail("x", "x", samples.Attachment{Name: "stripped.pdf"}), `"stripped.pdf", which is empty`)
	r.expectNotes(message(strings.TrimSuffix(multipart("mixed", asText+"Total"), "--mixed--\n")), "may have been cut short")
	r.expectNotes(message("Content-Type: text/plain; charset=utf-8\n\nM\xfcller"), `not in the character set that it names, "utf-8"`)
	r.expectNotes(message(asHTML+`<img src="data:image/png;base64,AAAA">`), "a picture of the HTML")
}

func TestBadMailFailsWithTheCause(t *testing.T) {
	r := newReader(t)
	r.expectBad("PGP", message(multipart("encrypted", asText+"x")), "is encrypted")
	r.expectBad("S/MIME", message("Content-Type: application/pkcs7-mime\n\nx"), "is encrypted")
	r.expectBad("an unknown encoding", message("Content-Transfer-Encoding: x-uuencode\n\nbegin"), "x-uuencode")
	r.expectBad("no parts", message("Content-Type: multipart/mixed; boundary=b\n\nTotal"), "corrupt or cut short")
	r.expectBad("a locked attachment", samples.Mail("x", "x", samples.Attachment{Name: "a.xlsx", Data: samples.EncryptedXlsx()}), `the attachment "a.xlsx": the Office file is encrypted`)
	r.expectTooLarge("depth", message(strings.Repeat("Content-Type: message/rfc822\n\n"+addresses, 10)+"\nx"), "more than 10 deep")

	// The parts of a gzip file simply follow each other.
	bomb := bytes.Repeat(samples.Gzip(make([]byte, 1<<20)), document.MaxFile>>20+1)
	r.expectTooLarge("unpacked size", samples.Mail("x", "x", samples.Attachment{Name: "a.gz", Data: bomb}), "unpacks to more than 256 MiB")
}
