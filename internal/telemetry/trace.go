package telemetry

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// A Trace is W3C trace context, as it travels in headers or in _meta.
type Trace struct {
	Parent  string // traceparent
	State   string // tracestate
	Baggage string
}

const (
	parentLen   = len("00-") + 32 + len("-") + 16 + len("-00")
	maxFieldLen = 8192
)

// ID is the trace id, or "" if Parent is not valid.
func (t Trace) ID() string {
	p := t.Parent
	if len(p) < parentLen || p[2] != '-' || p[35] != '-' || p[52] != '-' {
		return ""
	}
	version, traceID, spanID, flags := p[:2], p[3:35], p[36:52], p[53:parentLen]
	// Only a later version may carry further fields.
	if more := p[parentLen:]; version == "ff" || more != "" && (version == "00" || more[0] != '-' || !fitsHeader(more)) {
		return ""
	}
	if !isHex(version) || !isHex(flags) || !isID(traceID) || !isID(spanID) {
		return ""
	}
	return traceID
}

func isID(s string) bool { return isHex(s) && strings.TrimLeft(s, "0") != "" }

func isHex(s string) bool {
	for i := range len(s) {
		if c := s[i]; c-'0' > 9 && c-'a' > 5 {
			return false
		}
	}
	return true
}

// fitsHeader matters because a value from _meta can hold any text.
func fitsHeader(s string) bool {
	return len(s) <= maxFieldLen && !strings.ContainsFunc(s, func(r rune) bool { return r != '\t' && (r < ' ' || r > '~') })
}

func parses[T any](s string, parse func(string) (T, error)) bool {
	if s == "" || !fitsHeader(s) {
		return false
	}
	_, err := parse(s)
	return err == nil
}

// valid returns t without the fields that must not be sent on.
func (t Trace) valid() Trace {
	if t.ID() == "" {
		t.Parent, t.State = "", ""
	}
	if !parses(t.State, trace.ParseTraceState) {
		t.State = ""
	}
	if !parses(t.Baggage, baggage.Parse) {
		t.Baggage = ""
	}
	return t
}

// context holds the span that t names, in the form that the SDK takes a parent.
func (t Trace) context() context.Context {
	if t.Parent == "" {
		return context.Background()
	}
	carrier := propagation.MapCarrier{"traceparent": t.Parent, "tracestate": t.State}
	return propagation.TraceContext{}.Extract(context.Background(), carrier)
}
