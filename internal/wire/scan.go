package wire

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// What a payload means is for its two ends to judge, so only its grammar is checked.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var errTrailingData = errors.New("data after the JSON value")

// depth says which members the one pass over a message opens.
type depth int

const (
	leaf     depth = iota // none
	body                  // _meta
	envelope              // params and result
)

func (d depth) opens(name []byte) bool {
	return d == envelope && (string(name) == "params" || string(name) == "result") || d == body && string(name) == "_meta"
}

type scanner struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	text    []byte
	stack   []member // the members of every node that is still open
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// ParseNode returns the object or array in text, or nil if it is anything else.
func ParseNode(text []byte) *Node {
	if kind := jsontext.Value(text).Kind(); kind != '{' && kind != '[' {
		return nil
	}
	n := new(Node)
	if scan(n, text, leaf) != nil {
		return nil
	}
	return n
}

// scan validates text, which starts an object or array, and indexes it in n.
func scan(n *Node, text []byte, d depth) error {
	s := scanners.Get().(*scanner)
	s.text, s.input = text, *bytes.NewBuffer(text)
	s.decoder.Reset(&s.input, lenient)
	err := s.node(n, d)
	if err == nil && s.skipSpace(s.offset()) < len(text) {
		err = errTrailingData
	}
	clear(s.stack)
	if s.text, s.stack = nil, s.stack[:0]; cap(s.stack) <= 1<<10 {
		scanners.Put(s)
	}
	return err
}

func (s *scanner) offset() int { return int(s.decoder.InputOffset()) }

func (s *scanner) skipSpace(at int) int {
	for at < len(s.text) && s.text[at] <= ' ' && (s.text[at] == ' ' || s.text[at] == '\n' || s.text[at] == '\r' || s.text[at] == '\t') {
		at++
	}
	return at
}

// peek returns the byte at an offset, or zero past the end.
func (s *scanner) peek(at int) byte {
	if at < len(s.text) {
		return s.text[at]
	}
	return 0
}

func (s *scanner) node(n *Node, d depth) error {
	bracket, err := s.decoder.ReadToken()
	if err != nil {
		return err
	}
	n.array = bracket.Kind() == '['
	base, from := len(s.stack), s.offset()
	at := s.skipSpace(from)
	if c := s.peek(at); c == '}' || c == ']' {
		n.space = s.text[from:at]
	} else {
		for more := true; more; more, from = s.peek(at) == ',', at+1 {
			if at, err = s.member(n.array, from, d); err != nil {
				return err
			}
		}
		if c := s.peek(at); c != '}' && c != ']' {
			_, err := s.decoder.ReadValue() // it words the fault
			return errors.Join(err, errUnclosed)
		}
	}
	n.members = slices.Clone(s.stack[base:])
	clear(s.stack[base:])
	s.stack = s.stack[:base]
	_, err = s.decoder.ReadToken()
	return err
}

var errUnclosed = errors.New("an object or array is not closed")

// member reads the member that starts at from, and returns where it ends.
func (s *scanner) member(inArray bool, from int, d depth) (int, error) {
	var m member
	start := s.skipSpace(from)
	if !inArray {
		quoted, err := s.decoder.ReadValue()
		if err != nil {
			return 0, err
		}
		if m.name = s.text[start+1 : s.offset()-1]; bytes.IndexByte(quoted, '\\') >= 0 {
			m.name, _ = jsontext.AppendUnquote(nil, quoted) // an ill-formed name matches none that fold reads
		}
		start = s.skipSpace(s.skipSpace(s.offset()) + len(":"))
	}
	var err error
	if s.peek(start) == '{' && d.opens(m.name) {
		m.child = new(Node)
		err = s.node(m.child, d-1)
	} else {
		_, err = s.decoder.ReadValue()
	}
	if err != nil {
		return 0, err
	}
	end := s.offset()
	next := s.skipSpace(end)
	m.head, m.value, m.tail = s.text[from:start], s.text[start:end:end], s.text[end:next]
	s.stack = append(s.stack, m)
	return next, nil
}
