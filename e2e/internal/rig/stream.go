package rig

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
)

// A Reply is an HTTP response, whether JSON or a stream of events.
type Reply struct {
	Status   int
	Header   http.Header
	Body     JSON   // the whole body, or a stream's last message
	Messages []JSON // every message, in order
	Err      error  // of the connection

	t testing.TB
}

// Result returns the JSON-RPC result, and fails the test if there is none.
func (r *Reply) Result() JSON {
	r.t.Helper()
	result := r.Body.Get("result")
	if result == "" {
		r.t.Fatalf("want a result, got HTTP %d %.1000s (%v)", r.Status, r.Body, r.Err)
	}
	return result
}

// Text returns the first text of a tool's result, and fails the test if there is no result.
func (r *Reply) Text() string {
	r.t.Helper()
	return r.Result().Text("content", "0", "text")
}

// Code returns the JSON-RPC error's code, or 0.
func (r *Reply) Code() int { return r.Body.Int("error", "code") }

// WantError returns the JSON-RPC error, and fails the test unless it has this code.
func (r *Reply) WantError(code int) JSON {
	r.t.Helper()
	if r.Code() != code {
		r.t.Fatalf("want error %d, got HTTP %d %.1000s (%v)", code, r.Status, r.Body, r.Err)
	}
	return r.Body.Get("error")
}

// WantStatus fails the test unless the reply has this HTTP status.
func (r *Reply) WantStatus(status int) *Reply {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("want HTTP %d, got %d %.1000s (%v)", status, r.Status, r.Body, r.Err)
	}
	return r
}

// A Stream is a reply that is still arriving.
type Stream struct {
	Comments Record[string]

	t        testing.TB
	cancel   context.CancelFunc
	head     chan struct{} // closed once the status is known
	messages chan JSON
	reply    Reply
}

func (s *Stream) read(client *http.Client, r *http.Request) {
	defer s.cancel()
	defer close(s.messages)
	response, err := client.Do(r)
	if err != nil {
		s.reply.Err = err
		close(s.head)
		return
	}
	defer response.Body.Close()
	s.reply.Status, s.reply.Header = response.StatusCode, response.Header
	close(s.head)
	emit := func(message string) {
		if message != "" {
			s.reply.Body = JSON(message)
			s.reply.Messages = append(s.reply.Messages, JSON(message))
			select {
			case s.messages <- JSON(message):
			case <-r.Context().Done():
			}
		}
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		body, err := io.ReadAll(response.Body)
		s.reply.Err = err
		emit(strings.TrimSpace(string(body)))
		return
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 1<<30)
	var data []string
	for lines.Scan() {
		switch field, value, _ := strings.Cut(lines.Text(), ":"); {
		case len(lines.Bytes()) == 0:
			emit(strings.Join(data, "\n"))
			data = nil
		case field == "data":
			data = append(data, strings.TrimPrefix(value, " "))
		case field == "":
			s.Comments.Add(value)
		}
	}
	s.reply.Err = lines.Err()
}

// Head waits for the status and the header alone.
func (s *Stream) Head() *Reply {
	s.t.Helper()
	Receive(s.t, "a response", s.head)
	return &Reply{t: s.t, Status: s.reply.Status, Header: s.reply.Header}
}

// Next waits for a message. It returns an absent one when the stream has ended.
func (s *Stream) Next() JSON {
	s.t.Helper()
	return Receive(s.t, "a message or the end of the stream", s.messages)
}

// Until skips messages up to one with this method, and returns that one.
func (s *Stream) Until(method string) JSON {
	s.t.Helper()
	for {
		if message := Receive(s.t, method, s.messages); message == "" {
			s.t.Fatalf("the stream ended without %s: HTTP %d %.1000s", method, s.reply.Status, s.reply.Body)
		} else if message.Text("method") == method {
			return message
		}
	}
}

// Wait reads to the end. The reply also holds the messages that were read before.
func (s *Stream) Wait() *Reply {
	s.t.Helper()
	for {
		if s.Next() == "" {
			return &s.reply
		}
	}
}

// Close drops the connection.
func (s *Stream) Close() { s.cancel() }
