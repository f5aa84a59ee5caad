package proxy

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/agentrun/agentrun/internal/sandbox/secret"
)

// substitution is a text that a reply must not have, and what takes its place.
type substitution struct{ value, standIn []byte }

type echoes []substitution

func (e *echoes) add(value, standIn string) {
	if len(value) >= secret.MinDistinct && value != standIn {
		*e = append(*e, substitution{[]byte(value), []byte(standIn)})
	}
}

// addLogins adds the passwords of Basic authentication, which are sent in another form.
func (e *echoes) addLogins(sent, given http.Header) {
	for name, texts := range sent {
		for i, text := range texts {
			if scheme, login, _ := strings.Cut(text, " "); strings.EqualFold(scheme, "Basic") && i < len(given[name]) {
				_, standIn, _ := strings.Cut(given[name][i], " ")
				e.add(login, standIn)
			}
		}
	}
}

func (e echoes) replace(text []byte) []byte {
	for _, one := range e {
		if bytes.Contains(text, one.value) {
			text = bytes.ReplaceAll(text, one.value, one.standIn)
		}
	}
	return text
}

// unfinished returns the length of the longest end of text that may be the start of a value.
func (e echoes) unfinished(text []byte) (length int) {
	for _, one := range e {
		for n := min(len(one.value)-1, len(text)); n > length; n-- {
			if bytes.HasPrefix(one.value, text[len(text)-n:]) {
				length = n
			}
		}
	}
	return length
}

func (e echoes) keepLength() bool {
	for _, one := range e {
		if len(one.value) != len(one.standIn) {
			return false
		}
	}
	return true
}

func (e echoes) replaceIn(header http.Header) {
	for _, texts := range header {
		for i, text := range texts {
			texts[i] = string(e.replace([]byte(text)))
		}
	}
}

// askForPlainReply keeps a host from compressing what must be searched.
func askForPlainReply(header http.Header) {
	header.Set("Accept-Encoding", "identity")
	header.Del("Sec-WebSocket-Extensions")
}

// disguise puts the stand-ins into a reply.
func (e echoes) disguise(response *http.Response) error {
	e.replaceIn(response.Header)
	if response.Body == http.NoBody || response.Request.Method == http.MethodHead {
		return nil
	}
	body := &disguisedBody{echoes: e, Closer: response.Body, source: response.Body, response: response}
	if socket, isSocket := response.Body.(io.ReadWriteCloser); isSocket {
		// The next message may be long in coming, so nothing waits for it.
		body.neverWaits = true
		response.Body = struct {
			io.ReadCloser
			io.Writer
		}{body, socket}
		return nil
	}
	response.Body = body
	keepsLength := e.keepLength()
	switch strings.ToLower(response.Header.Get("Content-Encoding")) {
	case "", "identity":
	case "gzip":
		plain, err := gzip.NewReader(body.source)
		if err != nil {
			return err
		}
		body.source = plain
		keepsLength = false
		response.Header.Del("Content-Encoding")
	default:
		return errors.New("the host has compressed its reply unasked, so that it cannot be searched for the secret")
	}
	if !keepsLength {
		response.ContentLength = -1
		response.Header.Del("Content-Length")
	}
	return nil
}

// disguisedBody passes a body on as it comes, but for an end that may be the start of a value.
type disguisedBody struct {
	echoes
	io.Closer
	source     io.Reader
	response   *http.Response
	neverWaits bool

	ready, waiting []byte
	err            error
}

func (d *disguisedBody) Read(p []byte) (int, error) {
	for len(d.ready) == 0 && d.err == nil {
		var n int
		n, d.err = d.source.Read(p)
		text := d.replace(append(d.waiting, p[:n]...))
		end := len(text)
		if d.err != nil {
			d.replaceIn(d.response.Trailer)
		} else if !d.neverWaits {
			end -= d.unfinished(text)
		}
		d.ready = text[:end]
		d.waiting = bytes.Clone(text[end:])
	}
	n := copy(p, d.ready)
	d.ready = d.ready[n:]
	if len(d.ready) > 0 {
		return n, nil
	}
	return n, d.err
}
